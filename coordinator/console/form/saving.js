// Saves a draft, without undoing what someone else has saved meanwhile.

import { call, get, hasStatus, pipelinePath } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { listed } from "../format.js";
import { note } from "../widgets.js";
import { savedWork } from "./draft.js";
import { merged } from "./merge.js";

/** @typedef {import("./draft.js").Work} Work */

const [JOIN, DISCARD] = ["Join both edits", "Discard mine"];

/** Gives the work to go on with, or null. @param {Work} work @param {string} name @returns {Promise<Work | null>} */
async function reconcile(work, name) {
  const theirs = await savedWork(name);
  /** @type {string[]} */
  const clashes = [];
  const pipeline = structuredClone(merged(work.base, work.draft.pipeline, theirs.base, clashes));
  const answers = await ask(`Someone else has changed ${name}`, [
    h("p", {}, "Nothing of yours is saved yet. Joining puts your changes on top of theirs, and tests the result before you save."),
    clashes.length > 0 && note("warn", `You both changed ${listed(clashes)}. Joining keeps yours there, and drops theirs.`),
  ], DISCARD, JOIN);
  if (!answers) return null;
  return answers.get("verb") === DISCARD ? theirs : { ...theirs, draft: { ...theirs.draft, pipeline, pasted: work.draft.pasted }, pasted: work.pasted };
}

/** Gives `true` once it is saved, and otherwise the work to go on with, or null. @param {Work} work */
export async function saveWork(work) {
  const { edits } = work.draft;
  try {
    await call("POST", "drafts/apply", work.draft);
    return true;
  } catch (error) {
    if (edits && hasStatus(error, 412)) return reconcile(work, edits);
    throw error;
  }
}

/** Says so if the pipeline's file will replace this edit. @param {string} name @param {AbortSignal} signal */
export function fileNote(name, signal) {
  const element = h("div");
  const show = (/** @type {import("../api.js").Standing} */ { file }) =>
    file && element.append(note("warn", `${name} comes from `, h("code", {}, file), ", which replaces this edit when blobsluice next starts. Download the result to keep it."));
  // The form says why if the server does not answer.
  get(pipelinePath(name, "standing"), signal).then(show, () => {});
  return element;
}
