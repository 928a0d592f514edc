// The first page: every pipeline, with whatever needs attention.

import { get, pipelineLink } from "../api.js";
import { h } from "../dom.js";
import { capitalised, count, counted } from "../format.js";
import { live } from "../live.js";
import { prose } from "../prose.js";
import { empty, panel, table } from "../widgets.js";
import { faultsOf, filesLink, filesQueued, healthBadge, lastLoad, lastScan, lateness, workLeft } from "./health.js";

/** @typedef {import("../api.js").Standing} Standing */

const MAX_LATE = 3;

/** @param {Standing} standing */
function remarks(standing) {
  const { pipeline, census } = standing;
  const late = pipeline.late ?? [];
  const [fault] = faultsOf(standing);
  const [warning] = pipeline.warnings ?? [];
  const lines = [
    fault && prose(capitalised(fault.cause)),
    census?.deletions_held ? `${counted(census.deletions_held, "deletion")} held, until you allow them.` : "",
    ...late.slice(0, MAX_LATE).map(lateness),
    late.length > MAX_LATE && `${count(late.length - MAX_LATE)} more are late.`,
    warning && prose(warning),
    workLeft(pipeline),
  ];
  return lines.filter(Boolean).map((line) => h("p", { class: "hint wrap" }, line));
}

/** @param {Standing} standing */
function files(standing) {
  const { pipeline: { name }, census } = standing;
  if (!census) return h("span", { class: "quiet" }, "unknown");
  const link = (/** @type {string} */ state, /** @type {string} */ tone) =>
    Boolean(census.files[state]) && filesLink(name, state, `${count(census.files[state] ?? 0)} ${state}`, `state ${tone}`);
  const queued = filesQueued(standing);
  return h("div", { class: "counts" },
    h("span", {}, `${count(census.files.loaded ?? 0)} loaded`),
    queued > 0 && h("span", { class: "state busy" }, `${count(queued)} queued`),
    link("failed", "bad"), link("held", "warn"), link("skipped", ""),
    census.rows_rejected > 0 && h("a", { id: `${name} rejects`, class: "state warn", href: pipelineLink(name, "rejects") }, `${counted(census.rows_rejected, "row")} rejected`));
}

/** @param {import("../widgets.js").Visit} visit */
export function pipelinesPage({ signal, mayAct }) {
  const create = () => mayAct && h("a", { class: "button primary push", href: "#/new" }, "New pipeline");
  const row = (/** @type {Standing} */ it) => [
    h("a", { id: `pipeline-${it.pipeline.name}`, class: "wrap", href: pipelineLink(it.pipeline.name) }, it.pipeline.name),
    [healthBadge(it), remarks(it)],
    files(it),
    lastScan(it.pipeline),
    lastLoad(it.pipeline),
  ];
  const draw = (/** @type {Standing[]} */ all) =>
    all.length
      ? table(["Pipeline", "Health", "Files", "Last scan", "Last load"], all.map(row))
      : empty("No pipelines yet", "A pipeline keeps tables in step with the files of a container.", create());
  return [h("div", { class: "bar" }, h("h1", {}, "Pipelines"), create()), panel(live(signal, (wanted) => get("standings", wanted), draw))];
}
