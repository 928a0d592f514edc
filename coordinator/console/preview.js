// What a test of a pipeline found.

import { h } from "./dom.js";
import { rejectList } from "./files.js";
import { bytes, counted } from "./format.js";
import { faultNote, note, panel, prose } from "./widgets.js";

/** @param {import("./api.js").Preview} preview */
function sample({ file, table, findings, columns, rows, rejects, warnings }) {
  const head = columns.map(({ name, type }) => h("th", { scope: "col" }, h("span", { class: "mono" }, name), type));
  const cell = (/** @type {string | null} */ value) => h("td", { class: value === null && "quiet" }, value ?? "NULL");
  return h("div", {},
    h("h3", { class: "mono wrap" }, `${file} → ${table}`),
    h("p", { class: "hint" }, findings.map(({ name, value }) => `${name}: ${value}`).join(" · ")),
    h("div", { class: "scroll" }, h("table", { class: "sample" }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows.map((row) => h("tr", {}, row.map(cell)))))),
    warnings.map((warning) => note("warn", prose(warning))),
    rejects.length > 0 && [h("h3", {}, "Rows that would be rejected"), rejectList(rejects)]);
}

/** @param {import("./api.js").RuleCheck} rule @param {number} index @param {boolean} wasListed */
function ruleReport({ folder, format, files, bytes: size, first_files: names, first_tables: tables, previews }, index, wasListed) {
  const title = h("h2", { class: "wrap" }, `Rule ${index + 1}: ${format} in ${folder || "the top level"}`);
  if (!files) return wasListed && panel(title, note("warn", prose("This rule matches no file. Check its `folder`, `format` and `nested`, and whether an earlier rule takes its files.")));
  return panel(
    title,
    h("details", {}, h("summary", {}, `${counted(files, "file")}, ${bytes(size)}${tables.length ? `, into ${tables.join(", ")}` : ""}`), h("pre", {}, names.join("\n"), files > names.length && "\n…")),
    previews.map(sample),
  );
}

/** @param {import("./api.js").Check} check */
export const checkReport = ({ rules, errors, failures, is_partial: isPartial, listing_failed: listingFailed }) => [
  errors.length ? errors.map(faultNote) : note("good", "The storage and the Destination both answer."),
  failures.map(({ file, error }) => faultNote({ cause: error, member: file })),
  isPartial && note("", "There are too many files to list them all here, so a rule may take more than is counted."),
  listingFailed && rules.some((rule) => rule.files > 0) && note("", "A listing failed, so a rule may take more files than are counted."),
  rules.map((rule, index) => ruleReport(rule, index, !errors.length)),
];
