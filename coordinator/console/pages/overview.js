// A pipeline's figures, what it has committed, and its history.

import { parameter } from "../address.js";
import { get, pipelineLink, pipelinePath } from "../api.js";
import { h } from "../dom.js";
import { bytes, compact, count } from "../format.js";
import { live } from "../live.js";
import { filter } from "../paging.js";
import { prose } from "../prose.js";
import { empty, panel, table, time } from "../widgets.js";
import { chart } from "./chart.js";
import { filesLink, filesQueued, lastLoad, lastScan, workLeft } from "./health.js";

/** @typedef {import("../dom.js").Content} Content */

/** By the value in the address: the minutes, and their name. @type {Map<string, [number, string]>} */
const RANGES = new Map([["", [15, "15 minutes"]], ["2h", [120, "2 hours"]], ["24h", [1440, "24 hours"]]]);
const HISTORY_LINES = 20;

/** @param {string} label @param {Content} value */
const figure = (label, value) => h("div", {}, h("dt", {}, label), h("dd", {}, value ?? h("span", { class: "quiet" }, "unknown")));

/** @param {import("../api.js").Standing} standing */
function figures(standing) {
  const { pipeline, census, destination, file } = standing;
  const files = (/** @type {string} */ state, tone = "") => {
    const number = census?.files[state] ?? 0;
    return figure(`Files ${state}`, census && filesLink(pipeline.name, state, count(number), number ? tone : ""));
  };
  const rejects = census && h("a", { id: "rows rejected", class: census.rows_rejected > 0 && "warn", href: pipelineLink(pipeline.name, "rejects") }, count(census.rows_rejected));
  return [
    h("dl", { class: "figures" },
      files("loaded"), figure("Files queued", census && count(filesQueued(standing))), files("failed", "bad"), files("held", "warn"),
      files("skipped"), figure("Rows rejected", rejects), figure("Last scan", lastScan(pipeline)), figure("Last load", lastLoad(pipeline))),
    backfill(pipeline),
    h("p", { class: "hint wrap" }, "Rows go to ", h("code", {}, destination), ".", file && [" The pipeline comes from ", h("code", {}, file), "."]),
  ];
}

/** @param {import("../api.js").Pipeline} pipeline */
function backfill(pipeline) {
  const { progress, backlog } = pipeline;
  if (!backlog) return null;
  const share = progress?.files_left ? { value: progress.files_done, max: progress.files_done + progress.files_left } : {};
  return h("div", { class: "progress" }, h("p", {}, `${workLeft(pipeline)}.`), h("progress", { ...share, "aria-label": "Files done" }));
}

/** @param {import("../api.js").Journal} journal */
const history = ({ history }) =>
  history.length
    ? table(["When", "What"], history.slice(0, HISTORY_LINES).map(({ at, text }) => [time(at), h("span", { class: "wrap" }, prose(text))]))
    : empty("Nothing has happened yet", "Syncs, commands and changes to tables are noted here.");

/** @param {string} name @param {import("../widgets.js").Visit} visit @returns {Content} */
export function overviewTab(name, { signal }) {
  const range = filter("range", "Time range", [...RANGES].map(([value, [, text]]) => [value, `Last ${text}`]), signal);
  range.classList.add("push");
  const activity = async (/** @type {AbortSignal} */ wanted) => ({
    samples: await get(pipelinePath(name, "activity"), wanted),
    minutes: RANGES.get(parameter("range"))?.[0] ?? 15,
    until: Math.ceil(Date.now() / 10_000) * 10_000,
  });
  return [
    panel(live(signal, (wanted) => get(pipelinePath(name, "standing"), wanted), figures, () => h("p", { class: "quiet" }, "The figures are unknown."))),
    panel(
      h("div", { class: "bar" }, h("h2", {}, "Committed"), range),
      live(signal, activity, (it) => h("div", { class: "pair" }, chart("rows", compact, it), chart("bytes", bytes, it))),
    ),
    panel(h("h2", {}, "History"), live(signal, (wanted) => get(pipelinePath(name, "journal", { limit: String(HISTORY_LINES) }), wanted), history)),
  ];
}
