// What a pipeline's state comes to. It is "ok" only once its nodes and its ledger have both been seen to be so.

import { pipelineLink } from "../api.js";
import { h } from "../dom.js";
import { bytes, counted, roughly } from "../format.js";
import { badge, time } from "../widgets.js";

/** @typedef {import("../api.js").Standing} Standing */

/** The nodes' faults. One that reading the ledger met comes sooner than theirs. @param {Standing} standing */
export function faultsOf({ pipeline: { faults }, census_fault: ofCensus }) {
  return ofCensus && !faults.length ? [ofCensus] : faults;
}

/** A few words, and their tone. @param {Standing} standing @returns {[string, string]} */
function health({ pipeline, census, census_fault: fault }) {
  if (pipeline.health === "paused") return ["paused", ""];
  if (pipeline.health === "needs_person" || fault?.class === "needs_person") return ["needs a person", "bad"];
  if (pipeline.health === "deferred") return ["throttled", "warn"];
  if (pipeline.health === "retrying" || fault) return ["retrying", "warn"];
  if (!census) return ["checking", ""];
  if (census.files.failed) return ["files failed", "bad"];
  if (census.files.held) return ["files held", "warn"];
  if (pipeline.late?.length) return ["late", "warn"];
  if (pipeline.warnings?.length) return ["warnings", "warn"];
  if (pipeline.backlog) return ["loading", "busy"];
  return pipeline.health === "ok" ? ["ok", "good"] : ["scanning", "busy"];
}

/** @param {Standing} standing */
export const healthBadge = (standing) => h("span", { "data-health": standing.pipeline.name }, badge(...health(standing)));

/** @param {import("../api.js").Pipeline} pipeline */
export const lastScan = ({ scanned_at: at, is_scanning: isScanning }) => time(at, isScanning ? "under way" : "none yet");

/** @param {import("../api.js").Pipeline} pipeline */
export const lastLoad = ({ loaded_at: at }) => time(at, "none seen");

/** The ledger has only the files that a resync queued, and the scanners know of the rest. @param {Standing} standing */
export const filesQueued = ({ pipeline, census }) => Math.max(pipeline.progress?.files_left ?? 0, census?.files.queued ?? 0);

/** Such as `1,200 files and 3.1 GB left, about 4 min`. @param {import("../api.js").Pipeline} pipeline */
export function workLeft({ backlog, progress, is_scanning: isScanning }) {
  if (!backlog) return "";
  if (!progress?.files_left) return "Files are waiting, and have yet to be counted";
  const left = `${counted(progress.files_left, "file")} and ${bytes(progress.bytes_left)} left`;
  const estimate = progress.seconds_left === null ? "" : `, ${roughly(progress.seconds_left)}`;
  return isScanning ? `${left}${estimate}, and the scan may find more` : left + estimate;
}

/** @param {import("../api.js").Late} late */
export const lateness = ({ rule, column, value, newest, every }) => [
  value === null ? `Rule ${rule + 1}` : [`${column} `, h("b", {}, value)],
  " is late: ",
  newest ? ["its last file came ", time(newest)] : "it has sent no file",
  `, and one is expected every ${every}.`,
];

/** @param {string} name @param {string} state @param {string} text @param {string} [tone] */
export const filesLink = (name, state, text, tone = "") =>
  h("a", { id: `${name} ${state}`, class: tone, href: pipelineLink(name, "files", { state }) }, text);
