// Resync, Skip and Allow deletes. Each asks first, and tells all that its report holds.

import { call, LONG_WORK, pipelineLink, pipelinePath } from "../api.js";
import { answer, ask, question } from "../dialog.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { refresh } from "../live.js";
import { prose } from "../prose.js";
import { announce, during, note } from "../widgets.js";

/** @typedef {import("../api.js").Repair} Repair */

const MAX_SHOWN = 5;
/** A resync loads a skipped file only if `since` selects it. */
const DAWN = "1970-01-01T00:00:01Z";

const moment = (/** @type {unknown} */ value) => (value ? new Date(String(value)).toISOString() : null);

/** A reply of 200 may still hold refusals and failed files. @param {string} name @param {Repair} report @param {string} done */
function outcome(name, { errors, failures, files_failed: failed, files_marked: marked, files_loaded: loaded }, done) {
  if (!errors.length && !failed) return note(marked + loaded ? "good" : "warn", done);
  const problems = [
    ...errors.map(({ cause, remedy }) => [cause, remedy].filter(Boolean).join("; ")),
    ...failures.map(({ file, error }) => `${file}: ${error}`),
  ];
  return note("bad",
    h("div", {}, h("b", {}, marked + loaded ? `Only a part was done in ${name}. ${done}` : `Nothing was changed in ${name}.`)),
    problems.slice(0, MAX_SHOWN).map((problem) => h("p", {}, prose(problem))),
    problems.length > MAX_SHOWN && h("p", {}, `And ${problems.length - MAX_SHOWN} more. `, h("a", { href: pipelineLink(name, "files", { state: "failed" }) }, "See the failed files")));
}

/** @param {string} name @param {string} action @param {object} options @param {string} doing @param {(report: Repair) => string} describe */
async function repair(name, action, options, doing, describe) {
  const report = await during(doing, call("POST", pipelinePath(name, action), options, LONG_WORK));
  announce(outcome(name, report, describe(report)));
  refresh();
}

const queued = (/** @type {Repair} */ { files_marked: files }) => (files ? `${counted(files, "file")} queued.` : "No file was selected, so none is queued.");

const rebuilt = (/** @type {Repair} */ { files_loaded: files, rows_loaded: rows, rows_dropped: dropped }) =>
  `Rebuilt from ${counted(files, "file")}, with ${counted(rows, "row")}.${dropped ? ` ${counted(dropped, "row")} dropped.` : ""}`;

/** @param {string} name @param {string} file */
export const resyncFile = (name, file) => repair(name, "resync", { file }, `Queuing ${file}…`, queued);

/** @param {string} name @param {string} [table] */
export async function resync(name, table) {
  const onchange = () => {
    force.disabled = !rebuild.checked;
    skipped.disabled = rebuild.checked;
  };
  const [rebuild, force, skipped] = [answer("rebuild", { type: "checkbox", onchange }), answer("force", { type: "checkbox", disabled: true }), answer("skipped", { type: "checkbox" })];
  const answers = await ask(`Resync ${table ?? name}`, [
    h("p", {}, "The files are loaded again. Readers keep the old rows until the new ones commit."),
    question("Only files changed since", answer("since", { type: "datetime-local" }), table ? "" : "Skipped files that changed since then are loaded too."),
    !table && question("Also load the skipped files", skipped),
    question("Rebuild", rebuild, "Infers the columns afresh, and drops those that only earlier files had."),
    question("Force", force, "Lets a rebuild drop the rows whose files can no longer be read, and the values in columns that you added."),
  ], "Resync");
  if (!answers) return;
  const since = moment(answers.get("since")) ?? (answers.has("skipped") ? DAWN : null);
  const options = { table, since, rebuild: answers.has("rebuild"), force: answers.has("force") };
  if (options.rebuild) await repair(name, "resync", options, `Rebuilding ${table ?? name}…`, rebuilt);
  else await repair(name, "resync", options, `Queuing the files of ${table ?? name}…`, queued);
}

/** @param {string} name @param {string} [file] */
export async function skip(name, file) {
  const answers = await ask(`Skip ${file ?? "old files"}`, [
    h("p", {}, "What is not loaded yet stays out of the tables until it changes."),
    h("p", {}, "To load a skipped file after all, press Load beside it under Files, or tick “Also load the skipped files” in Resync."),
    !file && question("Files changed before", answer("before", { type: "datetime-local", required: true })),
  ], "Skip");
  if (!answers) return;
  const describe = (/** @type {Repair} */ { files_marked: files }) => (files ? `${counted(files, "file")} skipped.` : "No such file is waiting, so none was skipped.");
  await repair(name, "skip", { file, before: moment(answers.get("before")) }, "Skipping…", describe);
}

/** @param {string} name */
export async function allowDeletes(name) {
  const warning = h("p", {}, prose("The rows of the deleted files that `max_deleted` holds are removed. The Files page lists them as held."));
  if (!(await ask(`Allow deletes in ${name}`, warning, "Remove the rows"))) return;
  await repair(name, "allow-deletes", {}, "Allowing the deletions…", (report) => `The next scan removes the rows of ${counted(report.files_marked, "file")}.`);
}
