// The dialog behind a column's heading in the preview.

import { answer, ask, question } from "../dialog.js";
import { h } from "../dom.js";
import { note, select } from "../widgets.js";
import { choices, definition } from "./schema.js";
import { randomKey } from "./secrets.js";
import { declaration, declare, normalised, renameColumn } from "./shaping.js";

/** @typedef {import("./draft.js").Tree} Tree */

/** Says whether the rules were changed.
 * @param {import("./slots.js").Form} form @param {Tree[]} rules All that feed the column's table, the preview's first.
 * @param {import("../api.js").Column} column @param {string[]} taken The names of the table's other columns. */
export async function shapeColumn(form, rules, column, taken) {
  const { pipeline, edits } = form.work.draft;
  const [, declared] = declaration(rules[0] ?? {}, column.name);
  const types = choices(definition(form.root, "DeclaredType")).map((it) => String(it.const));
  const oninput = () => name.setCustomValidity(taken.includes(normalised(name.value)) ? "Another column has this name." : "");
  const name = answer("name", { required: true, pattern: ".*\\S.*", value: column.name, oninput });
  const type = select("type", [...new Set(["", ...types, declared.type ?? ""])].map((it) => [it, it || "as the values say"]), declared.type ?? "");
  const stored = select("stored", [["", "The values"], ["mask", "A hash of each value (mask)"], ["drop", "Nothing (drop)"]], declared.mask ? "mask" : "");
  const answers = await ask(`Column ${column.name}`, [
    question("Name", name, `The file calls it \`${[declared.from ?? column.source].flat().join(" or ").replaceAll("`", "'")}\`.`),
    question("Type", type, `It is now ${column.type}. A value that does not fit a declared type makes a rejected row.`),
    question("What is stored", stored, pipeline.mask_key ? "" : "A mask needs a secret key. One is made, and kept with the pipeline."),
    rules.length > 1 && h("p", { class: "hint" }, `This applies to the ${rules.length} rules that feed the table.`),
    edits && h("p", { class: "hint" }, "Saving loads the rule's files again. For a new type, use Retype under Tables afterwards."),
    edits && note("warn",
      h("p", {}, "A new name adds a column. The old one stays, and is empty in every row that loads again."),
      h("p", {}, "The rows of deleted files cannot load again. They keep their clear values, under the old name.")),
  ], "Apply");
  if (!answers) return false;
  if (stored.value === "mask") pipeline.mask_key ??= randomKey();
  for (const rule of rules) {
    declare(rule, column.name, { type: type.value || undefined, mask: stored.value === "mask" ? "hash" : undefined, drop: stored.value === "drop" || undefined });
    if (normalised(name.value) !== column.name) renameColumn(rule, column, name.value.trim());
  }
  return true;
}
