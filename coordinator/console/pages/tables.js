// A pipeline's tables by schema, with their rows, their columns and how they came to be so.

import { parameter } from "../address.js";
import { call, get, pipelinePath } from "../api.js";
import { h } from "../dom.js";
import { count, counted } from "../format.js";
import { live } from "../live.js";
import { pageOf, searchBox } from "../paging.js";
import { prose } from "../prose.js";
import { badge, button, empty, panel, table, time } from "../widgets.js";
import { resync } from "./repairs.js";
import { drop, rename, retype } from "./upkeep.js";

/** @typedef {import("../api.js").Table} Table */
/** @typedef {import("../api.js").Journal} Journal */
/** @typedef {{table: string, rows: number}} Size */

/** The most that the API gives. */
const MAX_TABLES = 1000;
/** The sizes come from the whole ledger. */
const COUNTING_SECONDS = 120;

const fullName = (/** @type {Table} */ it) => `${it.schema}.${it.name}`;

/** @param {string} name @param {Table} it @param {Journal} journal @param {HTMLElement} size @param {boolean} mayAct */
function entry(name, it, { history }, size, mayAct) {
  const full = fullName(it);
  const changes = history.filter(({ table }) => table === full);
  const column = (/** @type {import("../api.js").Column} */ { name, type, source }) =>
    [[h("code", { class: "wrap" }, name), " ", it.key.includes(name) && badge("key")], type, h("span", { class: "wrap" }, source)];
  const action = (/** @type {string} */ text, /** @type {(name: string, table: string) => unknown} */ act, tone = "") =>
    button(text, () => act(name, full), { id: `${text} ${full}`, class: `small ${tone}` });
  return h("details", {},
    h("summary", { id: `table ${full}` }, h("code", { class: "wrap" }, it.name), h("span", { class: "quiet" }, " ", size, counted(it.columns.length, "column"))),
    mayAct && h("div", { class: "bar" }, action("Resync table", resync), action("Retype", retype), action("Rename", rename), action("Drop", drop, "danger")),
    table(["Column", "Type", "As the file or its rule spells it"], it.columns.map(column)),
    changes.length > 0 && [h("h3", {}, "Changes"), ...changes.map(({ at, text }) => h("p", { class: "wrap" }, time(at), " – ", prose(text)))]);
}

/** @param {string} name @param {import("../widgets.js").Visit} visit */
export function tablesTab(name, { signal, mayAct }) {
  // The sizes take longer than the tables, so they are filled in when they come.
  /** @type {Map<string, HTMLElement>} */
  const places = new Map();
  const sizeOf = (/** @type {string} */ full) => /** @type {HTMLElement} */ (places.get(full) ?? places.set(full, h("span")).get(full));
  const countRows = async (/** @type {AbortSignal} */ wanted) => {
    const path = pipelinePath(name, "status", { ledger_only: "true", limit: "1" });
    /** @type {{tables: Size[]}} */
    const { tables } = await call("GET", path, undefined, { signal: wanted, seconds: COUNTING_SECONDS });
    return tables.map(({ table, rows }) => ({ table, rows }));
  };
  const showSizes = (/** @type {Size[]} */ sizes) => {
    places.forEach((place) => place.replaceChildren());
    sizes.forEach(({ table, rows }) => sizeOf(table).append(`${counted(rows, "row")}, `));
    return sizes.length > 0 && h("p", { class: "hint" }, "Rows are as the ledger counts them, for the latest version of each file.");
  };
  const hideSizes = () => [showSizes([]), h("p", { class: "hint" }, "The rows could not be counted.")];

  const draw = (/** @type {[Table[], Journal]} */ [tables, journal]) => {
    if (!tables.length) return empty("No tables", parameter("search") ? "Change the search." : "A table is made when its first file loads.");
    const { shown, pager } = pageOf(tables);
    const schema = (/** @type {[string, Table[]]} */ [title, members]) =>
      [h("h3", { class: "wrap" }, `Schema ${title}`), h("div", { class: "list" }, members.map((it) => entry(name, it, journal, sizeOf(fullName(it)), mayAct)))];
    return [
      [...Map.groupBy(shown, (it) => it.schema)].map(schema),
      pager,
      tables.length === MAX_TABLES && h("p", { class: "hint" }, `These are the first ${count(MAX_TABLES)}. Search for the others.`),
    ];
  };
  const load = (/** @type {AbortSignal} */ wanted) => Promise.all([
    get(pipelinePath(name, "tables", { search: parameter("search"), limit: String(MAX_TABLES) }), wanted),
    get(pipelinePath(name, "journal", { limit: "200" }), wanted),
  ]);
  return panel(h("div", { class: "bar" }, searchBox("Search tables", signal)), live(signal, load, draw), live(signal, countRows, showSizes, hideSizes));
}
