// One pipeline: its state, its actions and its tabs.

import { actions } from "./actions.js";
import { call, pipelinePath } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { filesTab, rejectsTab } from "./files.js";
import { bytes, capitalised, compact, count, counted } from "./format.js";
import { tablesTab } from "./tables.js";
import { badge, empty, faultNote, live, NO_LOAD_SEEN, panel, refresh, table, tabs, time } from "./widgets.js";

/** @typedef {import("./api.js").Pipeline} Pipeline */
/** @typedef {import("./widgets.js").Visit} Visit */

/** @type {Record<string, (name: string, visit: Visit) => import("./dom.js").Content>} */
const TABS = { overview, tables: tablesTab, files: filesTab, rejects: rejectsTab };

/** @param {string} name @param {string} tab @param {Visit} visit */
export async function pipelinePage(name, tab, visit) {
  await call("GET", pipelinePath(name));
  const heading = (/** @type {Pipeline} */ it) => [
    h("div", { class: "bar" }, h("h1", {}, name), badge(it.health), h("span", { class: "push" }), actions(it, visit.mayAct)),
    it.faults.map(faultNote),
  ];
  // Only what the heading shows, so that its buttons are not drawn again at each scan.
  const load = () => call("GET", pipelinePath(name)).then(({ health, faults }) => ({ name, health, faults }));
  /** @type {[string, string][]} */
  const links = Object.keys(TABS).map((key) => [capitalised(key), `#/${pipelinePath(name, key)}`]);
  return [live(visit.signal, /** @type {() => Promise<any>} */ (load), heading), tabs("Pipeline", links, capitalised(tab)), (TABS[tab] ?? overview)(name, visit)];
}

/** @param {string} name @param {Visit} visit */
function overview(name, { signal }) {
  const get = (/** @type {string} */ rest) => call("GET", pipelinePath(name, rest));
  const figure = (/** @type {string} */ label, /** @type {import("./dom.js").Content} */ value) =>
    h("div", {}, h("dt", {}, label), h("dd", {}, value));

  const figures = (/** @type {[Pipeline, Record<string, number> | null]} */ [it, counts]) => {
    const files = (/** @type {string} */ state) =>
      figure(`Files ${state}`, counts ? h("a", { class: state !== "loaded" && state in counts && "bad", href: `#/${pipelinePath(name, "files", { state })}` }, count(counts[state] ?? 0)) : "unknown");
    const times = [figure("Last scan", time(it.scanned_at)), figure("Last load", time(it.loaded_at, NO_LOAD_SEEN))];
    return [h("dl", { class: "figures" }, ["loaded", "failed", "held"].map(files), figure("Backlog", counted(it.backlog, "event")), times), backfill(it)];
  };

  const ranges = [[15, "15 minutes"], [120, "2 hours"], [1440, "24 hours"]].map(([value, text]) => h("option", { value }, `Last ${text}`));
  const range = h("select", { class: "push", "aria-label": "Time range", onchange: refresh }, ranges);
  const activity = async () => ({ samples: await get("activity"), minutes: Number(range.value), until: Math.ceil(Date.now() / 10_000) * 10_000 });

  const history = (/** @type {import("./api.js").Journal} */ { history }) =>
    history.length
      ? table(["When", "What"], history.slice(0, 20).map(({ at, text }) => [time(at), h("span", { class: "wrap" }, text)]))
      : empty("Nothing has happened yet", "Syncs, commands and changes to tables are noted here.");

  return [
    panel(live(signal, () => Promise.all([get(""), get("counts").catch(() => null)]), figures)),
    panel(
      h("div", { class: "bar" }, h("h2", {}, "Committed"), range),
      live(signal, activity, (it) => h("div", { class: "pair" }, chart("rows", compact, it), chart("bytes", bytes, it))),
    ),
    panel(h("h2", {}, "History"), live(signal, () => call("GET", pipelinePath(name, "journal", { limit: "20" })), history)),
  ];
}

/** @param {Pipeline} pipeline */
function backfill({ progress, backlog }) {
  if (!progress) return null;
  const text = `Loading: ${counted(progress.files_done, "file")} done, and ${counted(backlog, "event")} waiting. A scan may still add more.`;
  const bar = h("progress", { value: progress.events_done, max: progress.events_done + backlog, "aria-label": "Back-fill" });
  return [h("p", { class: "hint" }, text), bar];
}
