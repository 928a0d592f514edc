// Retype, Rename and Drop, for one table.

import { call, get, hasStatus, LONG_WORK, pipelineLink, pipelinePath, Refusal } from "../api.js";
import { answer, ask, question } from "../dialog.js";
import { h } from "../dom.js";
import { savedWork } from "../form/draft.js";
import { tablesOf } from "../form/trial.js";
import { capitalised } from "../format.js";
import { refresh } from "../live.js";
import { prose } from "../prose.js";
import { announce, during, note } from "../widgets.js";

/** @typedef {import("../api.js").Outline} Outline */

const lines = (/** @type {string[]} */ texts) => texts.map((text) => h("p", { class: "wrap" }, prose(capitalised(text))));

/** @param {string} doing @param {Promise<Outline>} change */
async function tell(doing, change) {
  const { changes, warnings } = await during(doing, change).finally(refresh);
  announce(note(changes.length && !warnings.length ? "good" : "warn", lines([...(changes.length ? changes : ["Nothing had to change."]), ...warnings])));
}

/** @param {string} name @param {string} text */
const editLink = (name, text) => h("a", { href: pipelineLink(name, "edit", { step: "test" }) }, text);

/** @param {string} name @param {string} table */
export async function retype(name, table) {
  const answers = await ask(`Retype ${table}`, [
    h("p", {}, "Converts the stored rows to the types that the rules declare, without reading their files. If a value does not fit, nothing changes."),
    h("p", {}, "To declare another type first, ", editLink(name, "press the column's heading in the preview"), " and save."),
  ], "Retype");
  if (answers) await tell(`Retyping ${table}…`, call("POST", pipelinePath(name, "retype"), { table }, LONG_WORK));
}

/** The rules that name this table and no other. Empty if some rule that feeds it names several.
 * @param {import("../form/draft.js").Tree[]} rules @param {import("../api.js").Check} check @param {string} table */
function ownRules(rules, check, table) {
  const fed = check.rules.map(tablesOf);
  const feeding = rules.filter((_, index) => fed[index]?.includes(table));
  const namesOne = (/** @type {import("../form/draft.js").Tree} */ rule) => (rule.mapping ?? "directory") === "directory" && !/\{(?!dir\}|type\})/.test(`${rule.schema} ${rule.table}`);
  const feedsOne = fed.every((tables) => tables.length === 1 || !tables.includes(table));
  return feedsOne && !check.is_partial && !check.listing_failed && feeding.every(namesOne) ? feeding : [];
}

/** The rules have to change with the table, or the next scan would make it again under its old name. `chore` is what
 * the user must do if they cannot be changed from here.
 * @param {string} name @param {string} table */
async function planRename(name, table) {
  const checking = call("POST", pipelinePath(name, "check"), {}, LONG_WORK);
  const [{ file }, work, check] = await Promise.all([get(pipelinePath(name, "standing")), savedWork(name), checking]);
  const own = ownRules(work.draft.pipeline.rules, check, table);
  const edit = own.length ? "Give its rules the new name" : "Have a rule give its files the new name, ahead of any rule that feeds several tables";
  const chore = file ? `${edit}. Do that in ${file}, restart blobsluice so that it reads the file, and only then resume.` : `${edit}, and only then resume.`;
  return { work, rules: file ? [] : own, chore };
}

/** The pipeline is paused meanwhile, and stays so if the user has to change its rules.
 * @param {string} name @param {string} table @param {string} to @param {Awaited<ReturnType<typeof planRename>>} plan
 * @returns {Promise<Outline>} */
async function renameWithRules(name, table, to, { work: { draft, base }, rules, chore }) {
  const act = (/** @type {string} */ action, options = {}) => call("POST", pipelinePath(name, action), options, LONG_WORK);
  const { health } = await get(pipelinePath(name));
  const resume = async () => health === "paused" || act("resume");
  const [schema, bare] = to.includes(".") ? to.split(/\.(.*)/) : [table.split(".")[0], to];
  rules.forEach((rule) => Object.assign(rule, { schema, table: bare }));
  await act("pause");
  let generation;
  try {
    if (rules.length) ({ generation } = await call("POST", "drafts/apply", draft));
    const outline = await act("rename", { table, to });
    if (!rules.length) return { ...outline, warnings: [...outline.warnings, `the pipeline is paused. ${chore}`] };
    await resume();
    return outline;
  } catch (error) {
    // With no reply, the table may have its new name all the same.
    if (hasStatus(error, 0)) throw new Refusal(0, { cause: `it is not known whether ${table} was renamed, so ${name} stays paused`, remedy: "look at Tables, and have the rules name what is there" });
    if (generation) await call("POST", "drafts/apply", { ...draft, pipeline: base, generation });
    await resume();
    throw error;
  }
}

/** @param {string} name @param {string} table */
export async function rename(name, table) {
  const here = location.hash;
  const plan = await during("Reading the rules…", planRename(name, table));
  if (location.hash !== here) return;
  const answers = await ask(`Rename ${table}`, [
    h("p", {}, "The table keeps its rows and its history. Queries that use the old name stop working."),
    plan.rules.length ? h("p", {}, "Its rules get the new name.") : note("warn", `Its rules cannot be changed from here, so the pipeline will be left paused. ${plan.chore}`),
    question("New name", answer("to", { required: true, value: table }), "Such as `shop.orders`."),
  ], "Rename");
  if (answers) await tell(`Renaming ${table}…`, renameWithRules(name, table, String(answers.get("to")).trim(), plan));
}

/** @param {string} name @param {string} table */
export async function drop(name, table) {
  const here = location.hash;
  /** @type {Outline} */
  const { tables, warnings } = await call("POST", pipelinePath(name, "drop"), { table, yes: false });
  if (location.hash !== here) return;
  const answers = await ask(`Drop ${table}`, [
    h("p", {}, "These tables are dropped with all their rows, which cannot be undone:"),
    h("pre", {}, tables.join("\n")),
    warnings.length > 0 && note("warn", lines(warnings)),
    h("p", {}, "The next scan loads again every file that is still there, and that a rule takes. To be rid of the table, first remove its rule."),
  ], "Drop for good");
  if (answers) await tell(`Dropping ${table}…`, call("POST", pipelinePath(name, "drop"), { table, yes: true }, LONG_WORK));
}
