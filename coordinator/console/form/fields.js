// A field for each kind of key.

import { h } from "../dom.js";
import { button, select } from "../widgets.js";
import { columns } from "./columns.js";
import { choices, resolved, variants } from "./schema.js";
import { secretHint, upload } from "./secrets.js";
import { assign, grid, hint, labelled, linesOf, slotOf } from "./slots.js";
import { exampleOf, labelOf } from "./words.js";

/** @typedef {import("./schema.js").Schema} Schema */
/** @typedef {import("../dom.js").Content} Content */
/** @typedef {import("./draft.js").Tree} Tree */
/** @typedef {import("./slots.js").Slot} Slot */
/** @typedef {import("./slots.js").Form} Form */

const UPLOADED = ["certificate", "private_key"];
/** Keys in which a space at either end may be meant. */
const UNTRIMMED = ["delimiter", "quote", "escape", "null_value", "line_separator", "skip_rows", "passphrase", "password", "mask_key"];
/** Lists of names, which hold no commas. */
const NAME_LISTS = ["key", "exclude_tables"];

/** What a map held under each `type` that it had before, or while it was ticked. @type {WeakMap<Tree, Map<string, Tree>>} */
const setAside = new WeakMap();
const asideOf = (/** @type {Tree} */ owner) => /** @type {Map<string, Tree>} */ (setAside.get(owner) ?? setAside.set(owner, new Map()).get(owner));

/** The fields of a map. Those in `omitted` are left out, and those not in `common` go under "More settings".
 * @param {Form} form @param {Tree} owner @param {string} path @param {Schema} schema
 * @param {string[]} [common] @param {string[]} [omitted] @returns {Content[]} */
export function fieldsOf(form, owner, path, schema, common, omitted = []) {
  const keys = [...new Set([...(schema.required ?? []), ...Object.keys(schema.properties ?? {})])].filter((key) => key !== "type" && !omitted.includes(key));
  const make = (/** @type {string} */ key) => field(form, slotOf(form, owner, path, schema, key));
  const rare = keys.filter((key) => common && !common.includes(key));
  const set = rare.filter((key) => key in owner).length;
  const title = h("summary", { id: `${path} more` }, `More settings${set ? ` (${set} set)` : ""}`);
  const more = rare.length > 0 && h("details", {}, title, grid(rare.map(make)));
  return [...(common ?? keys).filter((key) => keys.includes(key)).map(make), more];
}

/** @param {Form} form @param {Slot} slot @returns {HTMLElement} */
export function field(form, slot) {
  const { schema } = slot;
  if (variants(schema).size) return tagged(form, slot);
  if (schema.alternatives?.includes("array")) return oneOrMore(form, slot);
  if (schema.alternatives?.some((type) => type === "string" || type === "integer")) return scalar(slot);
  if (choices(schema).length) return choice(form, slot);
  if (schema.properties) return nested(form, slot);
  if (schema.type === "object") return columns(form, slot);
  if (schema.type === "array") return list(form, slot);
  return schema.type === "boolean" ? checkbox(slot) : text(form, slot);
}

/** @param {Slot} slot */
function placeholder({ path, schema }) {
  const example = exampleOf(path);
  return String(schema.default ?? "") || (example && `e.g. ${example}`);
}

/** @param {Form} form @param {Slot} slot */
function text(form, slot) {
  const { owner, key, path, schema, required } = slot;
  const isSecret = schema.format === "password";
  // A reference is no secret, and a stored secret comes to the form as one.
  const kind = (/** @type {string} */ value) => (schema.type === "integer" ? "number" : isSecret && !/^\$\{[^}]*\}?$/.test(value) ? "password" : "text");
  const oninput = () => {
    const typed = UNTRIMMED.includes(key) ? input.value : input.value.trim();
    assign(slot, schema.type === "integer" && typed ? Number(typed) : typed);
    if (isSecret) input.type = kind(typed);
  };
  // An input would drop the line ends of a key.
  const onpaste = (/** @type {ClipboardEvent} */ event) => {
    const pasted = event.clipboardData?.getData("text") ?? "";
    if (!UPLOADED.includes(key) || !pasted.includes("-----BEGIN")) return;
    event.preventDefault();
    assign(slot, pasted);
    form.redraw();
  };
  const value = String(owner[key] ?? "");
  const input = h("input", { id: path, type: kind(value), required, placeholder: placeholder(slot), spellcheck: "false", autocomplete: isSecret ? "new-password" : "off", oninput, onpaste });
  if (value.includes("\n")) Object.assign(input, { placeholder: "A file is attached", required: false });
  else input.value = value;
  const extra = form.beside?.(slot);
  const about = isSecret ? secretHint(form, path, value) : undefined;
  return labelled(slot, [extra ? h("div", { class: "bar" }, input, extra) : input, UPLOADED.includes(key) && upload(form, slot)], about);
}

/** A key that takes one value or a list. A single choice keeps its menu. @param {Form} form @param {Slot} slot */
function oneOrMore(form, slot) {
  const { owner, key, path, schema } = slot;
  if (!choices(schema).length || [owner[key], schema.default].some(Array.isArray)) return list(form, { ...slot, schema: { ...schema, items: schema } });
  const element = choice(form, slot);
  const widen = () => {
    owner[key] = [owner[key] ?? schema.default];
    form.redraw();
  };
  element.append(button("Several", widen, { id: `${path} several`, class: "small" }));
  return element;
}

/** A key that takes a number, or else text or a boolean. @param {Slot} slot */
function scalar(slot) {
  const oninput = () => assign(slot, /^(0|[1-9]\d*|true|false)$/.test(input.value.trim()) ? JSON.parse(input.value) : input.value.trim());
  /** @type {HTMLInputElement} */
  const input = h("input", { id: slot.path, value: String(slot.owner[slot.key] ?? ""), placeholder: placeholder(slot), autocomplete: "off", oninput });
  return labelled(slot, input);
}

/** @param {Slot} slot */
function checkbox(slot) {
  const { owner, key, path, schema } = slot;
  /** @type {HTMLInputElement} */
  const box = h("input", { id: path, type: "checkbox", checked: Boolean(owner[key] ?? schema.default), onchange: () => assign(slot, box.checked) });
  return h("div", { class: "field", "data-path": path }, h("label", {}, box, labelOf(key)), hint(schema.description));
}

/** @param {Form} form @param {Slot} slot */
function choice(form, slot) {
  const all = choices(slot.schema);
  const chosen = slot.owner[slot.key] ?? slot.schema.default;
  /** @type {[string, string][]} */
  const options = all.map((it) => [String(it.const), String(it.const)]);
  if (!slot.schema.default) options.unshift(["", "default"]);
  const control = select(slot.path, options, chosen, (value) => {
    assign(slot, value);
    form.redraw();
  });
  return labelled(slot, control, all.find((it) => it.const === chosen)?.description ?? slot.schema.description);
}

/** Chooses a map's `type`. The keys that both types have stay, and the others come back with their type.
 * @param {Form} form @param {Slot} slot */
export function typePicker(form, slot) {
  const { owner, key, path, schema, required } = slot;
  const forms = variants(schema);
  if (required) owner[key] ??= { type: [...forms.keys()][0] };
  /** @type {[string, string][]} */
  const options = [...forms.keys()].map((type) => [type, labelOf(type)]);
  if (!required) options.unshift(["", "default"]);
  return select(path, options, owner[key]?.type, (type) => {
    const before = owner[key] ?? {};
    const [from, to] = [forms.get(before.type)?.properties ?? {}, forms.get(type)?.properties ?? {}];
    const shared = Object.entries(before).filter(([name]) => name in to && JSON.stringify(from[name]) === JSON.stringify(to[name]));
    asideOf(owner).set(`${key} ${before.type}`, before);
    assign(slot, type && { ...asideOf(owner).get(`${key} ${type}`), ...Object.fromEntries(shared), type });
    form.redraw();
  });
}

/** @param {Form} form @param {Slot} slot */
function tagged(form, slot) {
  const picker = typePicker(form, slot);
  const variant = variants(slot.schema).get(picker.value);
  const inner = variant ? fieldsOf(form, slot.owner[slot.key], slot.path, variant) : [];
  const menu = labelled({ ...slot, path: `${slot.path}.type` }, picker, variant?.description ?? "");
  menu.querySelector("label")?.setAttribute("for", picker.id);
  return h("fieldset", { class: "fields", "data-path": slot.path }, menu, inner);
}

/** A map that may be left out. @param {Form} form @param {Slot} slot */
function nested(form, slot) {
  const { owner, key, path, schema } = slot;
  const onchange = () => {
    if (owner[key]) asideOf(owner).set(key, owner[key]);
    assign(slot, owner[key] ? "" : asideOf(owner).get(key) ?? {});
    form.redraw();
  };
  return h("fieldset", { "data-path": path },
    h("legend", {}, h("label", {}, h("input", { id: path, type: "checkbox", checked: Boolean(owner[key]), onchange }), labelOf(key))),
    hint(schema.description),
    owner[key] && grid(fieldsOf(form, owner[key], path, schema)),
    owner[key] && form.beside?.(slot));
}

/** @param {Form} form @param {Slot} slot */
function list(form, slot) {
  const { owner, key, path, schema } = slot;
  /** @type {string[]} */
  const items = [owner[key] ?? schema.default ?? []].flat();
  const all = choices(resolved(schema.items ?? {}, form.root));
  if (NAME_LISTS.includes(key)) {
    /** @type {HTMLInputElement} */
    const input = h("input", { id: path, value: items.join(", "), placeholder: placeholder(slot), autocomplete: "off", oninput: () => assign(slot, linesOf(input.value.replaceAll(",", "\n"))) });
    return labelled(slot, input);
  }
  if (!all.length) {
    /** @type {HTMLTextAreaElement} */
    const area = h("textarea", { id: path, rows: 2, placeholder: "One on each line", oninput: () => assign(slot, linesOf(area.value)) }, items.join("\n"));
    return labelled(slot, area);
  }
  // With nothing ticked, leaving the key out would bring its default back unseen.
  const onchange = () => (owner[key] = boxes.filter((box) => box.checked).map((box) => box.value));
  /** @type {HTMLInputElement[]} */
  const boxes = all.map((it) => h("input", { id: `${path} ${it.const}`, type: "checkbox", value: it.const, checked: items.includes(String(it.const)), onchange }));
  const labels = boxes.map((box, index) => h("label", { title: all[index]?.description }, box, box.value));
  return labelled(slot, h("div", { class: "boxes", role: "group", "aria-label": labelOf(key) }, labels));
}
