// One pipeline: its state, its actions and its tabs.

import { faultOf, get, hasStatus, pipelineLink, pipelinePath } from "../api.js";
import { h } from "../dom.js";
import { capitalised, count, counted } from "../format.js";
import { live } from "../live.js";
import { prose } from "../prose.js";
import { button, empty, faultNote, note, tabs } from "../widgets.js";
import { actions } from "./actions.js";
import { filesTab } from "./files.js";
import { faultsOf, filesLink, healthBadge, lateness } from "./health.js";
import { overviewTab } from "./overview.js";
import { rejectsTab } from "./rejects.js";
import { allowDeletes } from "./repairs.js";
import { tablesTab } from "./tables.js";
import { verifyTab } from "./verify.js";

/** @typedef {import("../api.js").Standing} Standing */
/** @typedef {import("../widgets.js").Visit} Visit */

const TABS = new Map([["overview", overviewTab], ["tables", tablesTab], ["files", filesTab], ["rejects", rejectsTab], ["verification", verifyTab]]);
const MAX_LATE = 10;

/** @param {string} name */
export const missingPipeline = (name) =>
  empty(`There is no pipeline ${name}`, "It may have been deleted.", h("a", { class: "button", href: "#/" }, "Show all pipelines"));

/** What needs attention, each with the way to it. @param {Standing} standing @param {boolean} mayAct */
function concerns(standing, mayAct) {
  const { pipeline: { name, late = [], warnings = [] }, census } = standing;
  const edit = (/** @type {import("../api.js").Fault} */ { key }) =>
    mayAct && key && h("a", { class: "button small", href: pipelineLink(name, "edit", { key }) }, "Change this setting");
  const [failed, deletions] = [census?.files.failed ?? 0, census?.deletions_held ?? 0];
  const held = (census?.files.held ?? 0) - deletions;
  const allow = mayAct && button("Allow deletes", () => allowDeletes(name), { id: "allow-deletes", class: "small danger" });
  return [
    faultsOf(standing).map((fault) => faultNote(fault, edit(fault))),
    failed > 0 && note("bad", `${counted(failed, "file")} failed. `, filesLink(name, "failed", "See why")),
    held > 0 && note("warn", `${counted(held, "file")} held back. `, filesLink(name, "held", "See why")),
    deletions > 0 && note("warn", `${counted(deletions, "deletion")} held: the files are gone, and their rows stay. `, allow),
    late.length > 0 && note("warn", late.slice(0, MAX_LATE).map((it) => h("div", {}, lateness(it))), late.length > MAX_LATE && `${count(late.length - MAX_LATE)} more are late.`),
    warnings.map((warning) => note("warn", h("div", { class: "wrap" }, prose(warning)))),
  ];
}

/** @param {string} name @param {string} tab @param {Visit} visit */
export async function pipelinePage(name, tab, visit) {
  await get(pipelinePath(name), visit.signal);
  const known = TABS.has(tab) ? tab : "overview";
  /** @type {[string, string][]} */
  const links = [...TABS.keys()].map((key) => [capitalised(key), pipelineLink(name, key)]);
  const body = h("div", {}, tabs("Pipeline", links, capitalised(known)), TABS.get(known)?.(name, visit));
  const title = h("h1", {}, name);
  const heading = (/** @type {Standing} */ it) => {
    body.hidden = false;
    return [h("div", { class: "bar" }, title, healthBadge(it), h("div", { class: "actions" }, actions(it, visit.mayAct))), concerns(it, visit.mayAct)];
  };
  const failure = (/** @type {unknown} */ error) => {
    body.hidden = hasStatus(error, 404);
    return body.hidden ? missingPipeline(name) : [title, faultNote(faultOf(error))];
  };
  // Without what changes at each load, so that the buttons are not drawn again under the pointer.
  const steady = (/** @type {Standing} */ { pipeline, census, ...rest }) => ({
    ...rest,
    pipeline: { ...pipeline, backlog: Math.sign(pipeline.backlog), progress: null, scanned_at: null, loaded_at: null, is_scanning: false },
    census: census && { ...census, rows_rejected: 0, files: { failed: census.files.failed ?? 0, held: census.files.held ?? 0 } },
  });
  const load = (/** @type {AbortSignal} */ wanted) => get(pipelinePath(name, "standing"), wanted).then(steady);
  return [live(visit.signal, load, heading, failure), body];
}
