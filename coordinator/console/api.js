// The API's replies, as /api/v1/openapi.json gives them, and the one function that calls it.

/**
 * @typedef {{cause: string, remedy?: string | null, line?: number | null, member?: string | null, key?: string}} Fault
 * @typedef {{files_done: number, events_done: number}} Progress
 * @typedef {{name: string, generation: number, health: string, backlog: number, scanned_at: string | null, loaded_at: string | null,
 *   progress: Progress | null, faults: Fault[]}} Pipeline
 * @typedef {{at: string, rows: number, bytes: number}} Sample
 * @typedef {{url: string, roles: string[], loads: number, shards: Record<string, {source: string, container: string}[]>,
 *   prefixes: Record<string, string[]>}} ClusterNode
 * @typedef {{name: string, source: string, type: string}} Column
 * @typedef {{schema: string, name: string, key: string[], columns: Column[]}} Table
 * @typedef {{file: string, version_id?: string, state: string, modified_at: string, rows_loaded: number,
 *   rows_rejected: number, fault: Fault | null, warnings: string[]}} FileState
 * @typedef {{file?: string, line: number, reason: string, raw: string}} Reject
 * @typedef {{history: {at: string, text: string, table: string}[], rejects: Reject[]}} Journal
 * @typedef {{file: string, table: string, findings: {name: string, value: string}[], columns: Column[],
 *   rows: (string | null)[][], rejects: Reject[], warnings: string[]}} Preview
 * @typedef {{folder: string, format: string, files: number, bytes: number, first_files: string[],
 *   first_tables: string[], previews: Preview[]}} RuleCheck
 * @typedef {{rules: RuleCheck[], is_partial: boolean, listing_failed: boolean,
 *   failures: {file: string, error: string}[], errors: Fault[]}} Check
 * @typedef {{may_act: boolean, needs_token: boolean}} Session
 * @typedef {{pipeline: Record<string, any>, edits?: string, generation?: number, pasted?: string}} Draft
 */

export class Refusal extends Error {
  /** @param {number} status @param {Fault} fault */
  constructor(status, fault) {
    super(fault.cause);
    this.status = status;
    this.fault = fault;
  }
}

/** @param {unknown} error @returns {Fault} */
export const faultOf = (error) => (error instanceof Refusal ? error.fault : { cause: String(error) });

/** @param {string} method @param {string} path @param {unknown} [body] @returns {Promise<any>} */
export async function call(method, path, body) {
  const headers = { "content-type": "application/json" };
  const reply = await fetch(`api/v1/${path}`, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Refusal(0, { cause: "blobsluice does not answer", remedy: "check that it is still running" });
  });
  const answer = await (reply.headers.get("content-type") === "application/json" ? reply.json() : reply.text());
  if (reply.ok) return answer;
  if (reply.status === 401 && path !== "session") dispatchEvent(new Event("signed-out"));
  throw new Refusal(reply.status, typeof answer === "string" ? { cause: answer || reply.statusText } : answer);
}

/** @param {string} name @param {string} [rest] @param {Record<string, string>} [query] Empty values are left out. */
export function pipelinePath(name, rest, query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `pipelines/${encodeURIComponent(name)}${rest ? `/${rest}` : ""}${search && `?${search}`}`;
}
