// "Suggest rules": what `init` would write for the source's files.

import { call } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { prose, withoutRebuild } from "../prose.js";
import { during, note } from "../widgets.js";
import { sourcesOnly } from "./draft.js";
import { spelled } from "./shaping.js";
import { sourceNames } from "./source.js";

/** @typedef {{about: string, keys: import("./draft.js").Tree, remarks: string[], doubts: string[]}} Suggestion */

/** A little more than the node allows itself. */
const SECONDS = 130;

/** @param {Suggestion} suggestion @param {number} index */
const entry = ({ about, keys, remarks, doubts }, index) =>
  h("div", { class: "suggestion" },
    h("label", { class: "wrap" }, h("input", { type: "checkbox", name: "rule", value: index, checked: true }), prose(about)),
    h("pre", {}, Object.entries(keys).map(([key, value]) => `${key}: ${spelled(value)}`).join("\n")),
    remarks.map((remark) => h("p", { class: "hint wrap" }, prose(remark))),
    doubts.map((doubt) => note("warn", prose(withoutRebuild(doubt)))));

/** @param {import("./slots.js").Form} form @param {import("./picker.js").Place} [chosen] The default is all of the first source. */
export async function suggestRules({ work: { draft }, signal, redraw }, chosen) {
  const { pipeline } = draft;
  const place = chosen ?? { source: sourceNames(pipeline)[0] ?? "", container: null, folder: "" };
  const asking = call("POST", "drafts/suggest", { draft: sourcesOnly(draft), place }, { signal, seconds: SECONDS });
  /** @type {{place: string, rules: Suggestion[], notes: string[]} | null} */
  const found = await during("Reading the start of the files…", asking).catch((error) => (signal.aborted ? null : Promise.reject(error)));
  if (!found) return;
  const own = (pipeline.rules ?? []).filter((/** @type {object} */ rule) => Object.keys(rule).length);
  const verbs = own.length ? ["Replace my rules", "Add after my rules"] : ["Use these rules"];
  const answers = await ask(`${counted(found.rules.length, "rule")} for ${found.place || "the source"}`, [
    found.rules.length ? found.rules.map(entry) : note("warn", "No file there can be read. Check the folder, and that the files' names end as their formats' do."),
    found.notes.map((text) => h("p", { class: "hint wrap" }, prose(text))),
  ], ...(found.rules.length ? verbs : []));
  const taken = answers?.getAll("rule").map((index) => found.rules[Number(index)]?.keys) ?? [];
  if (!taken.length) return;
  pipeline.rules = answers?.get("verb") === verbs[1] ? [...own, ...taken] : taken;
  redraw();
}
