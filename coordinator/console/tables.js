// A pipeline's tables by schema, with their columns and how they came to be so.

import { resync } from "./actions.js";
import { call, pipelinePath } from "./api.js";
import { h } from "./dom.js";
import { counted } from "./format.js";
import { button, empty, live, panel, refresh, table, time } from "./widgets.js";

/** @typedef {import("./api.js").Table} Table */
/** @typedef {import("./api.js").Journal} Journal */

const MAX_TABLES = 200;

/** @param {string} name @param {import("./widgets.js").Visit} visit */
export function tablesTab(name, { signal, mayAct }) {
  const search = h("input", { type: "search", "aria-label": "Search tables", placeholder: "Search tables", oninput: refresh });

  const entry = (/** @type {Table} */ it, /** @type {Journal} */ { history }) => {
    const full = `${it.schema}.${it.name}`;
    const changes = history.filter(({ table }) => table === full);
    const column = (/** @type {import("./api.js").Column} */ { name, type, source }) =>
      [[h("code", {}, name), " ", it.key.includes(name) && h("span", { class: "state" }, "key")], type, source];
    return h("details", {},
      h("summary", { id: `table ${full}` }, h("code", {}, it.name), h("span", { class: "quiet" }, ` ${counted(it.columns.length, "column")}`)),
      table(["Column", "Type", "As the file spells it"], it.columns.map(column)),
      changes.length > 0 && [h("h3", {}, "Changes"), ...changes.map(({ at, text }) => h("p", { class: "wrap" }, time(at), ` – ${text}`))],
      mayAct && h("p", {}, button("Resync table", () => resync(name, full), { id: `resync ${full}`, class: "small" })));
  };
  const draw = (/** @type {[Table[], Journal]} */ [tables, journal]) => {
    if (!tables.length) return empty("No tables", search.value ? "Change the search." : "A table is made when its first file loads.");
    const schemas = [...Map.groupBy(tables.slice(0, MAX_TABLES), (it) => it.schema)];
    return [
      ...schemas.map(([schema, members]) => [h("h3", {}, `Schema ${schema}`), h("div", { class: "list" }, members.map((it) => entry(it, journal)))]),
      tables.length > MAX_TABLES && h("p", { class: "hint" }, `These are the first ${MAX_TABLES}. Search for the others.`),
    ];
  };
  const get = (/** @type {string} */ rest, /** @type {Record<string, string>} */ query) => call("GET", pipelinePath(name, rest, query));
  const load = () => Promise.all([get("tables", { search: search.value, limit: String(MAX_TABLES + 1) }), get("journal", { limit: "200" })]);
  return panel(h("div", { class: "bar" }, search), live(signal, load, draw));
}
