// A pipeline's rejected rows.

import { parameter } from "../address.js";
import { get, pipelineLink, pipelinePath } from "../api.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { numberedPager, PAGE_SIZE, pageNumber, searchBox } from "../paging.js";
import { prose } from "../prose.js";
import { empty, panel } from "../widgets.js";

/** @typedef {import("../api.js").Reject} Reject */

/** @param {Reject[]} rejects */
export const rejectList = (rejects) =>
  h("div", { class: "list" }, rejects.map(({ file, line, reason, raw }) => {
    const where = h("code", {}, file ? `${file}, line ${line}` : `line ${line}`);
    return h("details", {}, h("summary", { id: file && `${file} ${line}`, class: "wrap" }, where, " – ", prose(reason)), h("pre", {}, raw));
  }));

/** @param {string} name @param {import("../widgets.js").Visit} visit */
export function rejectsTab(name, { signal }) {
  const draw = (/** @type {{rejects: Reject[], has_more: boolean}} */ { rejects, has_more: hasMore }) => {
    const file = parameter("file");
    const nothing = ["search", "file", "page"].some(parameter)
      ? empty("No rejected row matches", "The search looks in the path, the reason and the raw text.")
      : empty("No rejected rows", "A row that cannot be loaded exactly shows here, with its line and its raw text.");
    return [
      file && h("div", { class: "bar" }, h("h2", { class: "wrap" }, file), h("a", { class: "push", href: pipelineLink(name, "rejects") }, "Show the rejects of all files")),
      rejects.length ? rejectList(rejects) : nothing,
      numberedPager(hasMore),
    ];
  };
  const load = (/** @type {AbortSignal} */ wanted) => {
    const query = { file: parameter("file"), search: parameter("search"), skip: String((pageNumber() - 1) * PAGE_SIZE), limit: String(PAGE_SIZE) };
    return get(pipelinePath(name, "rejects", query), wanted);
  };
  return panel(h("div", { class: "bar" }, searchBox("Search rejected rows", signal)), live(signal, load, draw));
}
