// The step for the rules.

import { h } from "../dom.js";
import { prose } from "../prose.js";
import { button, note, panel } from "../widgets.js";
import { cards } from "./cards.js";
import { field, fieldsOf } from "./fields.js";
import { pickFolder } from "./picker.js";
import { definition } from "./schema.js";
import { randomKey } from "./secrets.js";
import { assign, grid, slotOf } from "./slots.js";
import { suggestRules } from "./suggest.js";

/** @typedef {import("./slots.js").Form} Form */
/** @typedef {import("./slots.js").Slot} Slot */
/** @typedef {import("./draft.js").Tree} Tree */

/** `*.csv` and `sales_*.csv`, but not `sales_.*`, `\d*` or `[a-z]*`. @param {string} pattern */
const looksLikeGlob = (pattern) => /^\*|[^.\])\\]\*\.\w+$/.test(pattern) && !/[\\[(^$]/.test(pattern);

/** Offers to move a glob out of `pattern`, which takes a regular expression. @param {Form} form @param {Tree} rule @param {string} path */
function globAdvice(form, rule, path) {
  const move = () => {
    rule.path = rule.pattern;
    delete rule.pattern;
    if (rule.mapping === "pattern") delete rule.mapping;
    form.redraw();
    document.getElementById(`${path}.path`)?.focus();
  };
  return note("warn wide", prose("This pattern looks like a glob. `pattern` takes a regular expression, and a glob belongs in `path`. "), button("Move it to Path", move, { id: `${path} to path`, class: "small" }));
}

/** @param {Form} form @param {Tree} rule @param {string} path */
function ruleFields(form, rule, path) {
  const browse = async (/** @type {Slot} */ slot) => {
    const place = await pickFolder(form.work.draft, rule.folder ?? "");
    if (place) assign(slot, place.folder);
    form.redraw();
  };
  const beside = (/** @type {Slot} */ slot) => slot.key === "folder" && button("Browse", () => browse(slot), { id: `${slot.path} browse` });
  const common = ["folder", "path", "format", "mapping", ...(rule.mapping === "pattern" ? ["pattern"] : []), "table", "schema", "key", "nested", "expect"];
  const advice = globAdvice(form, rule, path);
  const element = h("div", { class: "fields wide" }, fieldsOf({ ...form, beside }, rule, path, definition(form.root, "Rule"), common));
  const showAdvice = () => (advice.hidden = !looksLikeGlob(rule.pattern ?? ""));
  element.addEventListener("input", showAdvice);
  element.querySelector(`[data-path="${path}.pattern"]`)?.append(advice);
  showAdvice();
  return element;
}

/** @param {Form} form */
export function rulesStep(form) {
  const { draft } = form.work;
  const makeKey = (/** @type {Slot} */ slot) => () => {
    assign(slot, randomKey());
    form.redraw();
  };
  // Another key would give the same values other hashes, so none is offered once there is one.
  const beside = (/** @type {Slot} */ slot) => !draft.pipeline.mask_key && button("Make a key", makeKey(slot), { id: "mask_key make" });
  const forFolder = async () => {
    const place = await pickFolder(draft, "");
    if (place) await suggestRules(form, place);
  };
  return [
    h("div", { class: "bar" },
      h("span", { class: "quiet" }, "The first rule that matches a file takes it."),
      h("span", { class: "push" }),
      button("Suggest rules", () => suggestRules(form), { id: "suggest" }),
      button("Suggest for a folder", forFolder, { id: "suggest for folder" })),
    cards(form, "rules", "Rule", {}, (rule, path) => ruleFields(form, rule, path)),
    panel(grid(field({ ...form, beside }, slotOf(form, draft.pipeline, "", form.root, "mask_key")))),
  ];
}
