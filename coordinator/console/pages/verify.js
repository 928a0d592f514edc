// Verifies a pipeline. The work and its verdict outlast the page that started it.

import { pagePath, parameter } from "../address.js";
import { call, faultOf, LONG_WORK, pipelineLink, pipelinePath } from "../api.js";
import { answer, ask, question } from "../dialog.js";
import { h } from "../dom.js";
import { count, counted, listed } from "../format.js";
import { live, refresh } from "../live.js";
import { pageOf, searchBox } from "../paging.js";
import { prose } from "../prose.js";
import { recall, remember } from "../remembered.js";
import { announce, during, empty, faultNote, note, panel, table, time } from "../widgets.js";

/** @typedef {import("../api.js").Verdict} Verdict */
/** With neither a verdict nor a fault, it is still running.
 * @typedef {{at: string, isDeep: boolean, verdict?: Verdict, fault?: import("../api.js").Fault}} Run */

/** The latest of each pipeline. @type {Map<string, Run>} */
const runs = new Map(recall("verdicts") ?? []);

const isRunning = (/** @type {Run | undefined} */ run) => Boolean(run && !run.verdict && !run.fault);

export function forgetVerdicts() {
  runs.clear();
  remember("verdicts", null);
}

/** @param {Verdict} verdict @returns {[string, string]} The tone, and the words. */
function headline({ differences, more_differences: more, not_checked: unchecked, more_not_checked: moreUnchecked, files_skipped: skipped }) {
  const gaps = [
    skipped ? `${counted(skipped, "file")} skipped` : "",
    unchecked.length ? `${counted(unchecked.length + moreUnchecked, "file")} not checked` : "",
  ].filter(Boolean);
  if (differences.length) return ["bad", listed([counted(differences.length + more, "difference"), ...gaps])];
  return gaps.length ? ["warn", `No differences, but ${listed(gaps)}`] : ["good", "Everything agrees"];
}

/** @param {string} name */
export async function verify(name) {
  const link = pipelineLink(name, "verification");
  if (isRunning(runs.get(name))) return void (location.hash = link);
  const answers = await ask(`Verify ${name}`, [
    h("p", {}, "Compares the storage, the ledger and each file's row count. It changes nothing."),
    question("Deep: read every file again, and compare the values", answer("deep", { type: "checkbox" })),
  ], "Verify");
  if (!answers) return;
  /** @type {Run} */
  const run = { at: new Date().toISOString(), isDeep: answers.has("deep") };
  runs.set(name, run);
  location.hash = link;
  refresh();
  try {
    run.verdict = await during(`Verifying ${name}…`, call("POST", pipelinePath(name, "verify"), { deep: run.isDeep }, LONG_WORK));
  } catch (error) {
    run.fault = faultOf(error);
  }
  remember("verdicts", [...runs].filter(([, it]) => !isRunning(it)));
  refresh();
  if (`#${pagePath()}` === link) return;
  const [tone, words] = run.verdict ? headline(run.verdict) : ["bad", "It could not be verified"];
  announce(note(tone, h("div", {}, `${name}: ${words}. `, h("a", { href: link }, "Show"))));
}

/** @param {string} name @param {Run} run @param {Verdict} verdict */
function report(name, { at, isDeep }, verdict) {
  const [tone, words] = headline(verdict);
  const scope = `${counted(verdict.files - verdict.files_skipped, "file")}, ${counted(verdict.tables, "table")} and ${counted(verdict.rows, "row")} were compared`;
  const unlisted = verdict.more_differences + verdict.more_not_checked;
  const search = parameter("search").toLowerCase();
  const all = [...verdict.differences, ...verdict.not_checked.map((it) => ({ ...it, difference: `not checked: ${it.difference}` }))];
  const { shown, pager } = pageOf(all.filter(({ file, difference }) => `${file} ${difference}`.toLowerCase().includes(search)));
  return [
    note(tone,
      h("div", {}, h("b", {}, words)),
      h("div", {}, `${scope} ${isDeep ? "value by value" : "by their counts"}, `, time(at), "."),
      verdict.files_skipped > 0 && h("div", {}, "Skipped files are in no table. ", h("a", { href: pipelineLink(name, "files", { state: "skipped" }) }, "See them")),
      verdict.rows_rejected > 0 && h("div", {}, `${counted(verdict.rows_rejected, "row")} rejected. `, h("a", { href: pipelineLink(name, "rejects") }, "See why"))),
    shown.length > 0 && table(["File", "Difference"], shown.map(({ file, difference }) => [h("code", { class: "wrap" }, file), prose(difference)])),
    all.length > 0 && !shown.length && empty("No difference matches", "Change the search."),
    pager,
    unlisted > 0 && h("p", { class: "hint" }, `${count(unlisted)} more are counted, and not listed.`),
  ];
}

/** @param {string} name @param {import("../widgets.js").Visit} visit */
export function verifyTab(name, { signal }) {
  const search = h("div", { class: "bar" }, searchBox("Search differences", signal));
  const draw = (/** @type {Run | undefined} */ run) => {
    search.hidden = !run?.verdict?.differences.length && !run?.verdict?.not_checked.length;
    if (!run) return empty("Not verified in this browser tab", "`verify` proves that the storage, the ledger and the tables agree.");
    if (run.verdict) return report(name, run, run.verdict);
    return run.fault ? faultNote(run.fault) : note("busy", "Verifying… It started ", time(run.at), ".");
  };
  return panel(search, live(signal, async () => runs.get(name), draw));
}
