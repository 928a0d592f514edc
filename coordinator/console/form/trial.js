// Tests a draft.

import { call } from "../api.js";

/** @typedef {import("../api.js").Check} Check */
/** `reencoded` has, by the path of a file that failed, its rule's index if it can be read in another encoding.
 * @typedef {{check: Check, reencoded: Map<string, number>}} Trial */

/** A little more than the node allows itself. */
const SECONDS = 75;
/** What files that are not UTF-8 most often are. */
export const OTHER_ENCODING = "windows-1252";
const TEXT_FORMATS = ["csv", "tsv", "json", "jsonl"];

/** @param {import("./draft.js").Draft} draft @param {AbortSignal} signal @returns {Promise<Trial>} */
export async function tryOut(draft, signal) {
  /** @type {(draft: unknown) => Promise<Check>} */
  const test = (tried) => call("POST", "drafts/check", tried, { signal, seconds: SECONDS });
  const check = await test(draft);
  if (!check.failures.length) return { check, reencoded: new Map() };
  const isText = (/** @type {import("./draft.js").Tree} */ rule) => [rule.format ?? "csv"].flat().some((format) => TEXT_FORMATS.includes(format));
  const rules = draft.pipeline.rules.map((/** @type {object} */ rule) => (isText(rule) ? { encoding: OTHER_ENCODING, ...rule } : rule));
  // This only looks for a fix, so the test stands without it.
  const other = await test({ ...draft, pipeline: { ...draft.pipeline, rules } }).catch(() => null);
  const mended = other?.rules.flatMap((rule) => rule.previews).filter((it) => it.rows.length && check.failures.some(({ file }) => file === it.file));
  return { check, reencoded: new Map(mended?.map(({ file, rule }) => [file, rule])) };
}

/** @param {Check} check */
export const hasFailed = ({ errors, failures }) => errors.length + failures.length > 0;

/** Those that the rule names, and those that its first files feed. @param {import("../api.js").RuleCheck} rule */
export const tablesOf = ({ first_tables: fed, named_tables: named = [] }) => [...new Set([...fed, ...named])];
