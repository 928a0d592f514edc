// The step for the schedule, changed and deleted files, and triggers.

import { h } from "../dom.js";
import { panel } from "../widgets.js";
import { cards } from "./cards.js";
import { fieldsOf, typePicker } from "./fields.js";
import { definition, variants } from "./schema.js";
import { grid, hint } from "./slots.js";
import { webhookAddress } from "./webhook.js";

const ON_OTHER_STEPS = ["name", "source", "sources", "destination", "rules", "mask_key", "triggers", "notify"];

/** @param {import("./slots.js").Form} form */
export function updatesStep(form) {
  const { pipeline } = form.work.draft;
  const trigger = (/** @type {import("./draft.js").Tree} */ item, /** @type {string} */ path, /** @type {number} */ index) => {
    const slot = { owner: pipeline.triggers, key: String(index), path, schema: definition(form.root, "Trigger"), required: true };
    const variant = variants(slot.schema).get(item.type) ?? {};
    return [
      h("div", { class: "field", "data-path": `${path}.type` }, h("label", { for: path }, "Type"), typePicker(form, slot), hint(variant.description)),
      fieldsOf(form, item, path, variant),
      item.type === "event_grid" && webhookAddress(form, item, path),
    ];
  };
  return [
    panel(grid(fieldsOf(form, pipeline, "", form.root, ["updated_files", "deleted_files", "compression", "interval"], ON_OTHER_STEPS))),
    h("p", { class: "quiet" }, "A trigger loads a file as it lands, without waiting for the next scan."),
    cards(form, "triggers", "Trigger", { type: "event_grid" }, trigger),
  ];
}
