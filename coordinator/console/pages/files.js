// A pipeline's files.

import { parameter } from "../address.js";
import { get, pipelineLink, pipelinePath } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { live } from "../live.js";
import { filter, keyedPager, searchBox } from "../paging.js";
import { prose } from "../prose.js";
import { badge, button, empty, faultNote, note, panel, table, time } from "../widgets.js";
import { resyncFile, skip } from "./repairs.js";

/** @typedef {import("../api.js").FileState} FileState */

/** Each state's tone. @type {Record<string, string>} */
const STATES = { failed: "bad", held: "warn", queued: "busy", loaded: "good", skipped: "", superseded: "", deleted: "" };

/** @param {string} name @param {FileState} it @param {boolean} mayAct */
function row(name, it, mayAct) {
  const id = `${it.file} ${it.version_id ?? ""}`;
  const rejects = h("a", { id: `rejects ${id}`, href: pipelineLink(name, "rejects", { file: it.file }) }, count(it.rows_rejected));
  const maySkip = ["failed", "held", "queued"].includes(it.state);
  const mayResync = !["deleted", "superseded"].includes(it.state);
  return [
    [
      h("code", { class: "wrap" }, it.file),
      it.version_id && h("p", { class: "hint" }, it.version_id),
      it.fault && faultNote(it.fault),
      it.warnings.map((warning) => note("warn", prose(warning))),
    ],
    badge(it.state, STATES[it.state]),
    time(Date.parse(it.modified_at) > 0 ? it.modified_at : null, "unknown"),
    count(it.rows_loaded),
    it.rows_rejected ? rejects : "0",
    mayAct && [
      maySkip && button("Skip", () => skip(name, it.file), { id: `skip ${id}`, class: "small" }),
      mayResync && button(it.state === "skipped" ? "Load" : "Resync", () => resyncFile(name, it.file), { id: `resync ${id}`, class: "small" }),
    ],
  ];
}

/** @param {string} name @param {import("../widgets.js").Visit} visit */
export function filesTab(name, { signal, mayAct }) {
  const state = filter("state", "State", ["", ...Object.keys(STATES)].map((it) => [it, it || "Any state"]), signal);
  const draw = (/** @type {{files: FileState[], next: string | null}} */ { files, next }) => {
    if (files.length) return [table(["File", "State", "Changed", "#Rows", "#Rejected", "#"], files.map((it) => row(name, it, mayAct))), keyedPager(next)];
    return ["search", "state", "after"].some(parameter)
      ? [empty("No file matches", "A new file shows here after the first attempt to load it."), keyedPager(null)]
      : empty("No files yet", "A file shows here after the first attempt to load it. If none appears, choose Edit and test the rules.");
  };
  const load = (/** @type {AbortSignal} */ wanted) =>
    get(pipelinePath(name, "files", { search: parameter("search"), state: parameter("state"), after: parameter("after") }), wanted);
  return panel(h("div", { class: "bar" }, searchBox("Search paths", signal), state), live(signal, load, draw));
}
