// Fills the form from a pipeline file.

import { faultOf } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { faultNote } from "../widgets.js";
import { newWork, readFile, secretsOf } from "./draft.js";

/** @typedef {import("./draft.js").Work} Work */

/** Gives the work that the file makes, or null. It is a new pipeline's if the user chose that.
 * @param {Work} work @param {string} [text] @param {import("../api.js").Fault} [fault] @returns {Promise<Work | null>} */
export async function pasteFile(work, text = "", fault) {
  const area = h("textarea", { name: "text", rows: 16, required: true, "aria-label": "Pipeline file", spellcheck: "false" }, text);
  if (!(await ask("Paste a pipeline file", [area, fault && faultNote({ ...fault, line: fault.position?.[0] })], "Fill the form"))) return null;
  let pipeline, pasted;
  try {
    [pipeline, pasted] = await Promise.all([readFile(area.value), secretsOf({ pasted: area.value })]);
  } catch (error) {
    return pasteFile(work, area.value, faultOf(error));
  }
  const { edits } = work.draft;
  const filled = (/** @type {Work} */ target, /** @type {string} */ name) =>
    ({ ...target, draft: { ...target.draft, pipeline: { ...pipeline, name }, pasted: area.value }, pasted, lost: [], destinationKind: undefined });
  if (!edits || pipeline.name === edits) return filled(work, pipeline.name);
  const [asNew, asEdit] = [`Make a new pipeline ${pipeline.name}`, `Use its settings for ${edits}`];
  const answers = await ask("The file has another name", h("p", {}, `It is for ${pipeline.name}, and you are editing ${edits}, which cannot be renamed.`), asNew, asEdit);
  if (!answers) return null;
  return answers.get("verb") === asNew ? filled(newWork(), pipeline.name) : filled(work, edits);
}
