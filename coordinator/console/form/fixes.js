// The buttons that apply a warning's fix, and the advice to split a rule whose files are written differently.

import { answer, ask, question } from "../dialog.js";
import { h } from "../dom.js";
import { counted, listed } from "../format.js";
import { button, note } from "../widgets.js";
import { applyFix, contradicts, globLike, isOfDialect, spelled, splitRule } from "./shaping.js";

/** @typedef {import("../api.js").Fix} Fix */
/** @typedef {import("../api.js").RuleCheck} RuleCheck */
/** @typedef {import("./draft.js").Tree} Tree */
/** One rule of a test. `differences` say how its files are unlike, and `changed` has the test run again.
 * @typedef {{pipeline: Tree, index: number, check: RuleCheck, differences: string[], changed: () => void}} Tested */

const [FOR_ALL, FOR_SOME] = ["Set it for all", "Split the rule"];

const describe = (/** @type {Fix} */ { column, keys }) =>
  column ? `Declare ${column} as ${spelled(Object.keys(keys).length > 1 ? { type: keys.type, ...keys } : keys.type)}` : `Set ${spelled(keys).slice(1, -1)}`;

/** How the sampled files of a rule are unlike. @param {Tree} rule @param {RuleCheck} check @param {boolean} hasOtherEncoding */
export function differencesOf(rule, { previews }, hasOtherEncoding) {
  const values = (/** @type {string} */ name) => new Set(previews.flatMap(({ findings }) => findings.filter((it) => it.name === name).map((it) => it.value)));
  const undoing = previews.flatMap(({ fixes = [] }) => fixes.flat()).filter((fix) => contradicts(rule, fix));
  const keys = [
    ...["delimiter", "encoding"].filter((name) => values(name).size > 1),
    ...(hasOtherEncoding && previews.length ? ["encoding"] : []),
    ...(previews.length > 1 ? undoing.flatMap((fix) => Object.keys(fix.keys)) : []),
  ];
  return [...new Set(keys)].map((key) => key.replace("_", " "));
}

/** @param {Tested} tested @param {string} file @param {Fix} [fix] With none, the rule is only split. */
async function apply({ pipeline, index, check, differences, changed }, file, fix) {
  let rule = pipeline.rules[index];
  if (!fix || (check.files > 1 && isOfDialect(fix))) {
    const others = check.previews.map((it) => it.file).filter((other) => other !== file);
    const glob = answer("glob", { required: true, value: globLike(pipeline, rule, file, others) });
    const why = differences.length
      ? `Its files differ in their ${listed(differences)}, so a setting that is right for this one may misread the others.`
      : "Set it for all only if they are all written the same way.";
    const answers = await ask(fix ? describe(fix) : "Split the rule", [
      h("p", {}, `Rule ${index + 1} takes ${counted(check.files, "file")}. ${why}`),
      question("Files that get a rule of their own", glob, "A glob for the path below the rule's folder. They go on feeding the same table."),
    ], ...(fix && !differences.length ? [FOR_ALL, FOR_SOME] : [FOR_SOME]));
    if (!answers) return;
    if (answers.get("verb") === FOR_SOME) rule = splitRule(pipeline.rules, index, glob.value.trim());
  }
  if (fix) applyFix(rule, fix);
  changed();
}

/** @param {Tested} tested @param {string} file @param {Fix[]} fixes */
export const fixButtons = (tested, file, fixes) => fixes.map((fix) => button(describe(fix), () => apply(tested, file, fix), { class: "small" }));

/** @param {Tested} tested */
export const splitAdvice = (tested) =>
  tested.differences.length > 0 && note("warn",
    h("div", {}, `This rule's files differ in their ${listed(tested.differences)}, so they may also write dates and numbers differently. Split the rule before you set how either is read.`),
    h("div", { class: "bar" }, tested.check.previews.slice(0, 3).map(({ file }) => button(`A rule of its own for ${file}`, () => apply(tested, file), { class: "small" }))));
