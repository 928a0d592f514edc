// A pipeline's files, and its rejected rows.

import { resyncFile, skip } from "./actions.js";
import { call, pipelinePath } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { badge, button, empty, faultNote, live, note, panel, prose, refresh, table, time } from "./widgets.js";

/** @typedef {import("./widgets.js").Visit} Visit */

const STATES = ["failed", "held", "queued", "loaded", "skipped", "superseded", "deleted"];
const MAX_REJECTS = 200;

/** @param {string} name @param {Visit} visit */
export function filesTab(name, { signal, mayAct, query }) {
  /** Where each page after the first starts. @type {string[]} */
  const starts = [];
  let typing = 0;
  const filter = () => {
    starts.length = 0;
    history.replaceState(null, "", `#/${pipelinePath(name, "files", { search: search.value, state: state.value })}`);
    refresh();
  };
  const oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => signal.aborted || filter(), 250);
  };
  const search = h("input", { type: "search", "aria-label": "Search paths", placeholder: "Search paths", value: query.get("search") ?? "", oninput });
  const options = STATES.map((value) => h("option", { selected: value === query.get("state") }, value));
  const state = h("select", { "aria-label": "State", onchange: filter }, h("option", { value: "" }, "Any state"), options);

  const row = (/** @type {import("./api.js").FileState} */ it) => {
    const id = `${it.file} ${it.version_id ?? ""}`;
    const rejects = h("a", { id: `rejects ${id}`, href: `#/${pipelinePath(name, "rejects", { file: it.file })}` }, count(it.rows_rejected));
    const maySkip = ["failed", "held", "queued"].includes(it.state);
    return [
      [
        h("code", { class: "wrap" }, it.file),
        it.version_id && h("p", { class: "hint" }, it.version_id),
        it.fault && faultNote(it.fault),
        it.warnings.map((warning) => note("warn", prose(warning))),
      ],
      badge(it.state),
      time(Date.parse(it.modified_at) > 0 ? it.modified_at : null, "unknown"),
      count(it.rows_loaded),
      it.rows_rejected ? rejects : "0",
      mayAct && [
        maySkip && button("Skip", () => skip(name, it.file), { id: `skip ${id}`, class: "small" }),
        button("Resync", () => resyncFile(name, it.file), { id: `resync ${id}`, class: "small" }),
      ],
    ];
  };
  const draw = (/** @type {{files: import("./api.js").FileState[], next: string | null}} */ { files, next }) => {
    const pager = h("div", { class: "bar" },
      h("span", { class: "quiet push" }, `Page ${starts.length + 1}`),
      button("Previous", () => starts.pop() && refresh(), { id: "previous", disabled: !starts.length }),
      button("Next", () => next && starts.push(next) && refresh(), { id: "next", disabled: !next }));
    if (files.length || starts.length) return [table(["File", "State", "Changed", "#Rows", "#Rejected", "#"], files.map(row)), (next || starts.length > 0) && pager];
    return search.value || state.value
      ? empty("No file matches", "Change the search or the state.")
      : empty("No files yet", "A file shows here after the first attempt to load it. If none appears, choose Edit and test the rules.");
  };
  const load = () => call("GET", pipelinePath(name, "files", { search: search.value, state: state.value, after: starts.at(-1) ?? "" }));
  return panel(h("div", { class: "bar" }, search, state), live(signal, load, draw));
}

/** @param {import("./api.js").Reject[]} rejects */
export const rejectList = (rejects) =>
  h("div", { class: "list" }, rejects.map(({ file, line, reason, raw }) => {
    const where = h("code", {}, file ? `${file}, line ${line}` : `line ${line}`);
    return h("details", {}, h("summary", { id: file && `${file} ${line}`, class: "wrap" }, where, ` – ${reason}`), h("pre", {}, raw));
  }));

/** @param {string} name @param {Visit} visit */
export function rejectsTab(name, { signal, query }) {
  const file = query.get("file") ?? "";
  const draw = (/** @type {import("./api.js").Journal} */ { rejects }) => [
    rejects.length ? rejectList(rejects) : empty("No rejected rows", "A row that cannot be loaded exactly shows here, with its line and its raw text."),
    rejects.length === MAX_REJECTS && h("p", { class: "hint" }, prose(`These are the first ${MAX_REJECTS}. The table \`_blobsluice.rejects\` has them all.`)),
  ];
  return panel(
    file && h("div", { class: "bar" }, h("h2", { class: "wrap" }, file), h("a", { class: "push", href: `#/${pipelinePath(name, "rejects")}` }, "Show the rejects of all files")),
    live(signal, () => call("GET", pipelinePath(name, "journal", { file, limit: String(MAX_REJECTS) })), draw),
  );
}
