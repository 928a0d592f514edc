// The buttons above a pipeline's tabs.

import { call, get, pipelineLink, pipelinePath } from "../api.js";
import { ask } from "../dialog.js";
import { download, h } from "../dom.js";
import { refresh } from "../live.js";
import { announce, button, faultNote, note } from "../widgets.js";
import { missingRoles } from "./nodes.js";
import { resync, skip } from "./repairs.js";
import { verify } from "./verify.js";

/** @typedef {import("../api.js").Standing} Standing */

/** @param {string} name */
async function syncNow(name) {
  const nodes = await get("nodes");
  /** @type {import("../api.js").Pipeline} */
  const { faults } = await call("POST", pipelinePath(name, "sync"));
  const [missing, fault] = [missingRoles(nodes)[0], faults[0]];
  if (missing) announce(faultNote({ ...missing, cause: `nothing can load now: ${missing.cause}` }));
  else if (fault) announce(faultNote({ ...fault, cause: `a scan is requested, but ${fault.cause}` }));
  else announce(note("good", "A scan is requested."));
  refresh();
}

/** @param {string} name @param {"pause" | "resume"} action @param {string} done */
async function switchTo(name, action, done) {
  await call("POST", pipelinePath(name, action));
  announce(note("good", done));
  refresh();
}

/** @param {Standing} standing */
async function remove({ pipeline: { name }, file }) {
  const returns = () => file && note("warn", `${name} comes from `, h("code", {}, file), ", and will run again when blobsluice next starts with that file. To end it for good, take the file off the command line.");
  const effect = h("p", {}, "Its settings and stored secrets are dropped, and nothing more is loaded. Its tables and its ledger stay.");
  if (!(await ask(`Delete ${name}`, [effect, returns()], "Delete"))) return;
  const here = location.hash;
  await call("DELETE", pipelinePath(name));
  announce(returns() || note("good", `${name} is deleted.`));
  if (location.hash === here) location.hash = "#/";
}

/** @param {Standing} standing @param {boolean} mayAct */
export function actions(standing, mayAct) {
  const { name, health } = standing.pipeline;
  const save = button("Download", async () => download(`${name}.yaml`, await get(pipelinePath(name, "file"))), { id: "download" });
  if (!mayAct) return save;
  return [
    button("Sync now", () => syncNow(name), { id: "sync", class: "primary", disabled: health === "paused" }),
    health === "paused"
      ? button("Resume", () => switchTo(name, "resume", "Resumed."), { id: "pause" })
      : button("Pause", () => switchTo(name, "pause", "Paused."), { id: "pause" }),
    button("Verify", () => verify(name), { id: "verify" }),
    button("Resync", () => resync(name), { id: "resync" }),
    button("Skip", () => skip(name), { id: "skip" }),
    h("a", { id: "edit", class: "button", href: pipelineLink(name, "edit") }, "Edit"),
    save,
    button("Delete", () => remove(standing), { id: "delete", class: "danger" }),
  ];
}
