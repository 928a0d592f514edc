// The steps of the form, and the keys that each is for.

import { alertsStep } from "./alerts.js";
import { destinationStep, tryDestination } from "./destination.js";
import { rulesStep } from "./rules.js";
import { sourceStep, trySources } from "./source.js";
import { updatesStep } from "./updates.js";

/** @typedef {import("./slots.js").Form} Form */
/** `name` is the step's in the address. `attempt` connects with what the step has, and gives the faults.
 * @typedef {{name: string, title: string, keys: string[], draw?: (form: Form) => import("../dom.js").Content,
 *   attempt?: (form: Form, limits: import("../api.js").Limits) => Promise<import("../api.js").Fault[]>}} Step */

/** @type {Step[]} */
export const STEPS = [
  { name: "", title: "Source", keys: ["name", "source", "sources"], draw: sourceStep, attempt: trySources },
  { name: "destination", title: "Destination", keys: ["destination"], draw: destinationStep, attempt: tryDestination },
  { name: "rules", title: "Rules", keys: ["rules", "mask_key"], draw: rulesStep },
  { name: "updates", title: "Updates", keys: ["interval", "updated_files", "deleted_files", "exclude_tables", "compression", "limits", "triggers"], draw: updatesStep },
  { name: "alerts", title: "Alerts", keys: ["notify"], draw: alertsStep },
  { name: "test", title: "Test and save", keys: [] },
];

export const LAST = STEPS.length - 1;

/** The index of the step that has this key's field, or -1. @param {string} [path] */
export const stepOf = (path = "") => STEPS.findIndex(({ keys }) => keys.includes(path.split(/[.[]/)[0] ?? ""));

/** The keys of the steps before this one. @param {number} index */
export const keysBefore = (index) => STEPS.slice(0, index).flatMap(({ keys }) => keys);
