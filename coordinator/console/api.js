// The API's replies, as /api/v1/openapi.json gives them, and the one function that calls it.

/**
 * @typedef {{cause: string, class?: string, remedy?: string | null, line?: number | null, member?: string | null,
 *   key?: string, position?: number[]}} Fault
 * @typedef {{files_done: number, bytes_done: number, files_left: number, bytes_left: number,
 *   seconds_left: number | null}} Progress
 * @typedef {{rule: number, column: string | null, value: string | null, newest: string | null, every: string}} Late
 * @typedef {{name: string, generation: number, health: string, backlog: number, scanned_at: string | null,
 *   loaded_at: string | null, is_scanning?: boolean, progress: Progress | null, faults: Fault[], late?: Late[],
 *   warnings?: string[]}} Pipeline
 * @typedef {{files: Record<string, number>, rows_rejected: number, deletions_held: number}} Census
 * @typedef {{pipeline: Pipeline, destination: string, file: string | null, census: Census | null,
 *   census_fault: Fault | null}} Standing
 * @typedef {{at: string, rows: number, bytes: number}} Sample
 * @typedef {{url: string, roles: string[], loads: number, shards: Record<string, {source: string, container: string}[]>,
 *   prefixes: Record<string, string[]>}} ClusterNode
 * @typedef {{name: string, source: string, type: string}} Column
 * @typedef {{schema: string, name: string, key: string[], columns: Column[]}} Table
 * @typedef {{file: string, version_id?: string, state: string, modified_at: string, rows_loaded: number,
 *   rows_rejected: number, fault: Fault | null, warnings: string[]}} FileState
 * @typedef {{file?: string, line: number, reason: string, raw: string}} Reject
 * @typedef {{history: {at: string, text: string, table: string}[]}} Journal
 * @typedef {{file: string, error: string}} Failure
 * @typedef {{files_marked: number, files_loaded: number, files_failed: number, rows_loaded: number, rows_dropped?: number,
 *   failures: Failure[], errors: Fault[]}} Repair
 * @typedef {{file: string, difference: string}} Difference
 * @typedef {{files: number, tables: number, rows: number, files_skipped: number, rows_rejected: number,
 *   differences: Difference[], not_checked: Difference[], more_differences: number, more_not_checked: number}} Verdict
 * @typedef {{tables: string[], changes: string[], warnings: string[]}} Outline
 * @typedef {{column?: string | null, keys: Record<string, any>}} Fix
 * @typedef {{file: string, rule: number, table: string, findings: {name: string, value: string}[], columns: Column[],
 *   rows: (string | null)[][], rejects: Reject[], warnings: string[], fixes?: Fix[][], deletes?: number}} Preview
 * @typedef {{folder: string, format: string, files: number, bytes: number, first_files: string[],
 *   first_tables: string[], named_tables?: string[], previews: Preview[]}} RuleCheck
 * @typedef {{rules: RuleCheck[], is_partial: boolean, listing_failed: boolean, warnings?: string[], files_sampled: number,
 *   table_changes?: string[], failures: Failure[], errors: Fault[]}} Check
 * @typedef {{may_act: boolean, needs_token: boolean}} Session
 * @typedef {{signal?: AbortSignal, seconds?: number}} Limits
 */

const USUAL_SECONDS = 20;
/** For the work that reads whole tables. */
export const LONG_WORK = { seconds: 6 * 3600 };

export class Refusal extends Error {
  /** @param {number} status 0 if no reply came. @param {Fault} fault */
  constructor(status, fault) {
    super(fault.cause);
    this.status = status;
    this.fault = fault;
  }
}

/** @param {unknown} error @returns {Fault} */
export const faultOf = (error) => (error instanceof Refusal ? error.fault : { cause: String(error) });

/** @param {unknown} error @param {number} status */
export const hasStatus = (error, status) => error instanceof Refusal && error.status === status;

/** @param {string} method @param {string} path @param {unknown} [body] @param {Limits} [limits] @returns {Promise<any>} */
export async function call(method, path, body, { signal, seconds = USUAL_SECONDS } = {}) {
  const deadline = AbortSignal.timeout(seconds * 1000);
  const unanswered = () => {
    throw new Refusal(0, deadline.aborted
      ? { cause: `no answer came within ${seconds} seconds`, remedy: "check that the storage and the Destination are in reach" }
      : { cause: "blobsluice does not answer", remedy: "check that it is still running" });
  };
  const reply = await fetch(`api/v1/${path}`, {
    method,
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.any(signal ? [signal, deadline] : [deadline]),
  }).catch(unanswered);
  const kind = reply.headers.get("content-type")?.split(";")[0];
  const answer = await (kind === "application/json" ? reply.json() : reply.text()).catch(unanswered);
  if (reply.ok && kind !== "text/html") return answer;
  if (reply.status === 401 && path !== "session") dispatchEvent(new Event("signed-out"));
  if (typeof answer?.cause === "string") throw new Refusal(reply.status, answer);
  // Each of blobsluice's own refusals has a cause, so this one is a proxy's.
  const cause = `something in front of blobsluice answered in its place, with status ${reply.status}`;
  throw new Refusal(reply.status === 401 ? 401 : 0, { cause, remedy: "check that blobsluice is running, and that the proxy reaches it" });
}

/** @param {string} path @param {AbortSignal} [signal] */
export const get = (path, signal) => call("GET", path, undefined, { signal });

/** @param {string} name @param {string} [rest] @param {Record<string, string>} [query] Empty values are left out. */
export function pipelinePath(name, rest, query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `pipelines/${encodeURIComponent(name)}${rest ? `/${rest}` : ""}${search && `?${search}`}`;
}

/** The address of one of a pipeline's pages. @type {typeof pipelinePath} */
export const pipelineLink = (name, rest, query) => `#/${pipelinePath(name, rest, query)}`;
