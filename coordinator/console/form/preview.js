// What a test of a pipeline found, with the means to shape its tables.

import { h } from "../dom.js";
import { bytes, capitalised, count, counted } from "../format.js";
import { rejectList } from "../pages/rejects.js";
import { prose, withoutRebuild } from "../prose.js";
import { button, faultNote, note, panel } from "../widgets.js";
import { differencesOf, fixButtons, splitAdvice } from "./fixes.js";
import { shapeColumn } from "./heading.js";
import { inFormWords } from "./mistakes.js";
import { declare, droppedColumns } from "./shaping.js";
import { STEPS, stepOf } from "./steps.js";
import { hasFailed, OTHER_ENCODING, tablesOf } from "./trial.js";

/** @typedef {import("../api.js").Check} Check */
/** @typedef {import("../api.js").Fault} Fault */
/** @typedef {import("./fixes.js").Tested} Tested */
/** @typedef {import("./slots.js").Form} Form */
/** @typedef {import("./draft.js").Tree} Tree */

/** @param {Form} form @param {Tested} tested @param {import("../api.js").Preview} preview @param {Tree[]} rules Those that feed its table. */
function sample(form, tested, { file, table, findings, columns, rows, rejects, warnings, fixes = [], deletes = 0 }, rules) {
  const heading = (/** @type {import("../api.js").Column} */ column, /** @type {number} */ index) => {
    const shape = async () => {
      if (await shapeColumn(form, rules, column, columns.map((it) => it.name).filter((name) => name !== column.name))) tested.changed();
    };
    const control = button(column.name, shape, { id: `heading ${tested.index} ${file} ${index}`, class: "mono", title: "Rename, type, mask or drop" });
    return h("th", { scope: "col" }, control, h("div", {}, column.type));
  };
  const cell = (/** @type {string | null} */ value) => h("td", { class: value === null && "quiet" }, value ?? "NULL");
  const fitted = (/** @type {string} */ text) => (form.work.draft.edits ? text : withoutRebuild(text));
  const warning = (/** @type {string} */ text, /** @type {number} */ index) =>
    note("warn", h("div", {}, prose(capitalised(fitted(text)))), h("div", { class: "bar" }, fixButtons(tested, file, fixes[index] ?? [])));
  return h("div", { "data-file": file },
    h("h3", { class: "mono wrap" }, `${file} → ${table}`),
    h("p", { class: "hint" }, findings.map(({ name, value }) => `${name}: ${value}`).join(" · ")),
    h("div", { class: "scroll" }, h("table", { class: "sample" }, h("thead", {}, h("tr", {}, columns.map(heading))), h("tbody", {}, rows.map((row) => h("tr", {}, row.map(cell)))))),
    deletes > 0 && h("p", { class: "hint" }, `The sample also has ${counted(deletes, "deletion")} by key, which add no row.`),
    warnings.map(warning),
    rejects.length > 0 && [h("h3", {}, "Rows that would be rejected"), rejectList(rejects)]);
}

/** @param {Form} form @param {Tested} tested @param {Check} whole */
function ruleReport(form, tested, whole) {
  const { pipeline, index, check: { folder, format, files, bytes: size, first_files: names, first_tables: tables, previews } } = tested;
  const title = h("h2", { class: "wrap" }, `Rule ${index + 1}: ${format} in ${folder || "the top level"}`);
  if (!files) return !whole.listing_failed && panel(title, note("warn", prose("This rule matches no file. Check its `folder`, `path`, `format` and `nested`, and whether an earlier rule takes its files.")));
  const feeding = (/** @type {string} */ table) => {
    const others = whole.rules.flatMap((rule, at) => (at !== index && tablesOf(rule).includes(table) ? [at] : []));
    return [index, ...others].map((at) => pipeline.rules[at]);
  };
  const restore = (/** @type {string} */ name) => () => {
    new Set([pipeline.rules[index], ...tables.flatMap(feeding)]).forEach((rule) => declare(rule, name, { drop: undefined }));
    tested.changed();
  };
  const dropped = droppedColumns(pipeline.rules[index]).map((name) => button(`Bring back ${name}`, restore(name), { class: "small" }));
  const summary = `${counted(files, "file")}, ${bytes(size)}${tables.length ? `, into ${tables.join(", ")}` : ""}`;
  return panel(
    title,
    h("details", {}, h("summary", { id: `files of ${index}`, class: "wrap" }, summary), h("pre", {}, names.join("\n"), files > names.length && "\n…")),
    splitAdvice(tested),
    previews.map((preview) => sample(form, tested, preview, feeding(preview.table))),
    dropped.length > 0 && h("div", { class: "bar dropped" }, h("span", { class: "quiet" }, "Dropped:"), dropped),
  );
}

/** Green only if there is nothing to read below. @param {Check} check @param {Tested[]} rules */
function headline(check, rules) {
  const files = check.rules.reduce((sum, rule) => sum + rule.files, 0);
  const previews = check.rules.flatMap((rule) => rule.previews);
  const doubts = (check.warnings?.length ?? 0)
    + previews.reduce((sum, it) => sum + it.warnings.length + Math.sign(it.rejects.length), 0)
    + rules.filter((rule) => rule.differences.length || !rule.check.files).length;
  const scope = `It read the start of ${count(check.files_sampled)} of ${check.is_partial || check.listing_failed ? "at least " : ""}${counted(files, "file")}.`;
  if (hasFailed(check)) return note("bad", h("b", {}, "The test failed. "), files > 0 && scope);
  const rest = check.files_sampled < files ? " The others may hold surprises." : "";
  const verdict = doubts ? `The test has ${counted(doubts, "warning")}. ` : "The test passed. ";
  return note(doubts ? "warn" : "good", h("b", {}, verdict), `The storage and the Destination both answer. ${scope}${rest}`);
}

/** @param {Form} form @param {import("./trial.js").Trial} trial @param {() => void} changed Has the test run again.
 * @param {(fault: Fault) => void} goToField */
export function checkReport(form, { check, reencoded }, changed, goToField) {
  const { pipeline } = form.work.draft;
  const rules = check.rules.map((rule, index) => {
    const differences = differencesOf(pipeline.rules[index], rule, [...reencoded.values()].includes(index));
    return { pipeline, index, check: rule, differences, changed };
  });
  const error = (/** @type {Fault} */ fault) => {
    const step = STEPS[stepOf(fault.key)];
    const words = { cause: inFormWords(fault.cause, fault.key), remedy: fault.remedy && inFormWords(fault.remedy) };
    return faultNote({ ...fault, ...words }, step && button(`Go to ${step.title}`, () => goToField(fault), { class: "small" }));
  };
  const failure = (/** @type {import("../api.js").Failure} */ { file, error: cause }) => {
    const tested = rules[reencoded.get(file) ?? -1];
    return faultNote({ cause, member: file }, tested && fixButtons(tested, file, [{ keys: { encoding: OTHER_ENCODING } }]));
  };
  const changes = check.table_changes ?? [];
  return [
    headline(check, rules),
    check.errors.map(error),
    check.failures.map(failure),
    check.warnings?.map((warning) => note("warn", prose(capitalised(warning)))),
    changes.length > 0 && note("", h("b", {}, "What loading would do to the tables"), changes.map((change) => h("div", {}, prose(capitalised(change))))),
    check.rules.some((rule) => rule.previews.length) && h("p", { class: "quiet lead" }, "Press a column's heading to rename, type, mask or drop it."),
    rules.map((rule) => ruleReport(form, rule, check)),
  ];
}
