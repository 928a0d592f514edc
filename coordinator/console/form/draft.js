// The work in the form. It stays in memory while the tab is open, and over a reload it stays without its secrets.

import { call, get, pipelinePath } from "../api.js";
import { recall, remember } from "../remembered.js";
import { isReference, withoutPassword } from "./urls.js";

/** @typedef {Record<string, any>} Tree */
/** As the API takes it. @typedef {{pipeline: Tree, edits?: string, generation?: number, pasted?: string}} Draft */
/** The references that stand for a secret, each with what may be shown of that. @typedef {Record<string, string | null>} Secrets */
/** `base` is the pipeline as it was opened. `lost` has the paths of the secrets that a reload took.
 * @typedef {{draft: Draft, base: Tree, stored: Secrets, pasted: Secrets, lost: string[], destinationKind?: string}} Work */

/** By the pipeline's name, which is empty for a new one. @type {Map<string, Work>} */
const works = new Map();

/** @param {Work} work */
export const isChanged = ({ draft, base }) => JSON.stringify(draft.pipeline) !== JSON.stringify(base);

/** The keys of a pipeline file, with a reference for each secret. @param {string} text @returns {Promise<Tree>} */
export async function readFile(text) {
  const pipeline = await call("POST", "drafts/read", { text });
  return { ...pipeline, destination: pipeline.destination ?? {} };
}

/** @param {{edits?: string, pasted?: string}} origin @returns {Promise<Secrets>} */
export const secretsOf = (origin) => call("POST", "drafts/secrets", { ...origin, pipeline: {} });

/** @returns {Work} */
export function newWork() {
  const base = { source: { type: "azure", auth: { type: "access_key" } }, destination: {}, rules: [{}] };
  return { draft: { pipeline: structuredClone(base) }, base, stored: {}, pasted: {}, lost: [], destinationKind: "postgres" };
}

/** The pipeline as it is saved now. @param {string} name @param {AbortSignal} [signal] @returns {Promise<Work>} */
export async function savedWork(name, signal) {
  // It is read before the file, so that an edit between the two makes saving fail and is not undone.
  const { generation } = await get(pipelinePath(name), signal);
  const base = await readFile(await get(pipelinePath(name, "file"), signal));
  return { draft: { edits: name, generation, pipeline: structuredClone(base) }, base, stored: await secretsOf({ edits: name }), pasted: {}, lost: [] };
}

/** @param {string} name @returns {Work | undefined} */
export const unsavedWork = (name) => works.get(name) ?? recall(`draft ${name}`) ?? undefined;

/** A copy that holds no secret. @param {Work} work @param {Set<string>} secretKeys @returns {Work} */
function withoutSecrets(work, secretKeys) {
  const lost = new Set(work.lost);
  const harmless = (/** @type {string} */ text, /** @type {string} */ path) => {
    // The pasted file is not kept, so a reference into it would stand for nothing.
    if (isReference(text)) return text in work.pasted ? work.pasted[text] ?? "" : text;
    return /^destination\.(url|ledger)$/.test(path) ? withoutPassword(text) : "";
  };
  /** @param {any} value @param {string} key @param {string} path @returns {unknown} */
  const copy = (value, key, path) => {
    if (path === "rules" || value === null) return value;
    if (Array.isArray(value)) return value.map((item, index) => copy(item, "", `${path}[${index}]`));
    if (typeof value === "object") return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, copy(inner, name, path ? `${path}.${name}` : name)]));
    if (!secretKeys.has(key)) return value;
    const kept = harmless(String(value), path);
    if (kept !== value) lost.add(path);
    return kept || undefined;
  };
  const pipeline = /** @type {Tree} */ (copy(work.draft.pipeline, "", ""));
  return { ...work, draft: { ...work.draft, pipeline, pasted: undefined }, pasted: {}, lost: [...lost] };
}

/** @param {Work} work @param {Set<string>} secretKeys */
export function keepWork(work, secretKeys) {
  const name = work.draft.edits ?? "";
  if (!isChanged(work)) return dropWork(name);
  works.set(name, work);
  remember(`draft ${name}`, withoutSecrets(work, secretKeys));
}

/** @param {string} name */
export function dropWork(name) {
  works.delete(name);
  remember(`draft ${name}`, null);
}

export function forgetDrafts() {
  works.clear();
  Object.keys(sessionStorage).filter((key) => key.startsWith("draft ")).forEach((key) => remember(key, null));
}

/** A draft of only these keys, so that a half-written step does not stand in the way of a look at another.
 * @param {Draft} draft @param {string[]} keys @returns {Draft} */
export function partOf(draft, keys) {
  const kept = Object.entries(draft.pipeline).filter(([key]) => keys.includes(key));
  return { ...draft, pipeline: { name: "draft", rules: [{}], ...Object.fromEntries(kept) } };
}

/** @param {Draft} draft */
export const sourcesOnly = (draft) => partOf(draft, ["source", "sources"]);
