// A field for each kind of key. Fields write straight into the draft, and a key at its default is left out of it.

import { h } from "./dom.js";
import { capitalised } from "./format.js";
import { choices, resolved, variants } from "./schema.js";
import { button, prose } from "./widgets.js";

/** @typedef {import("./schema.js").Schema} Schema */
/** @typedef {import("./dom.js").Content} Content */
/** @typedef {Record<string, any>} Tree */
/** One key of the draft. `path` names it as mistakes do, such as `rules[0].format`.
 * @typedef {{owner: Tree, key: string, path: string, schema: Schema, required?: boolean}} Slot */
/** `redraw` is for a change that alters which fields there are. `beside` gives extra controls for a field, if it has any.
 * @typedef {{root: Schema, redraw: () => void, beside: (slot: Slot) => Content}} Form */

/** @type {Record<string, string>} */
const NAMES = {
  azure: "Azure Blob Storage", s3: "Amazon S3", local: "Local folder", sas: "Shared access signature", azure_cli: "Azure CLI",
  auth: "Sign-in method", ssh: "SSH tunnel", sqs: "Amazon SQS", event_grid: "Event Grid webhook", event_hubs: "Event Hubs",
  entra: "Entra ID tokens", containers: "Several containers", using: "Who assumes the role", profile: "AWS profile",
};
const UPLOADED = ["certificate", "private_key"];

/** @param {string} key */
export const labelOf = (key) =>
  NAMES[key] ?? capitalised(key.replaceAll("_", " ")).replace(/\b(id|url|arn|sts)\b/gi, (word) => word.toUpperCase());

/** @param {Slot} slot @param {unknown} value */
export function assign({ owner, key, schema }, value) {
  if (value === "" || value === schema.default || (Array.isArray(value) && !value.length)) delete owner[key];
  else owner[key] = value;
}

/** @param {Form} form @param {Tree} owner @param {string} path @param {Schema} schema @param {string} key @returns {Slot} */
export const slotOf = (form, owner, path, schema, key) => ({
  owner,
  key,
  path: path ? `${path}.${key}` : key,
  schema: resolved(schema.properties?.[key] ?? {}, form.root),
  required: schema.required?.includes(key),
});

/** The fields of a map. Those in `omitted` are left out, and those not in `common` go under "More settings".
 * @param {Form} form @param {Tree} owner @param {string} path @param {Schema} schema
 * @param {string[]} [common] @param {string[]} [omitted] @returns {Content[]} */
export function fieldsOf(form, owner, path, schema, common, omitted = []) {
  const keys = [...new Set([...(schema.required ?? []), ...Object.keys(schema.properties ?? {})])].filter((key) => key !== "type" && !omitted.includes(key));
  const make = (/** @type {string} */ key) => field(form, slotOf(form, owner, path, schema, key));
  const rare = keys.filter((key) => common && !common.includes(key));
  const set = rare.filter((key) => key in owner).length;
  const title = h("summary", { id: `${path} more` }, `More settings${set ? ` (${set} set)` : ""}`);
  const more = rare.length > 0 && h("details", {}, title, h("div", { class: "fields" }, rare.map(make)));
  return [...(common ?? keys).filter((key) => keys.includes(key)).map(make), more];
}

/** @param {Slot} slot @param {Content} control @param {string} [hint] */
export const labelled = ({ path, key, schema }, control, hint = schema.description) =>
  h("div", { class: "field", "data-path": path }, h("label", { for: path }, labelOf(key)), control, hint && h("p", { class: "hint" }, prose(hint)));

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

/** @param {Form} form @param {Slot} slot */
function text(form, slot) {
  const { owner, key, path, schema, required } = slot;
  const isSecret = schema.format === "password";
  // A reference is no secret, and a stored secret comes to the form as one.
  const kind = (/** @type {string} */ value) => (schema.type === "integer" ? "number" : isSecret && !/^(\$\{[^}]*\}?$|sqlite:|delta:)/.test(value) ? "password" : "text");
  const oninput = () => {
    assign(slot, schema.type === "integer" && input.value ? Number(input.value) : input.value);
    if (isSecret) input.type = kind(input.value);
  };
  const value = String(owner[key] ?? "");
  const input = h("input", { id: path, type: kind(value), required, placeholder: String(schema.default ?? ""), spellcheck: "false", autocomplete: isSecret ? "new-password" : "off", oninput });
  // An input would drop the line ends of a key.
  if (value.includes("\n")) Object.assign(input, { placeholder: "A file is attached", required: false });
  else input.value = value;
  const extra = form.beside(slot);
  const hint = value.startsWith("${BLOBSLUICE_VAR_") ? "Leave this as it is to keep the stored secret or the variable, or type another." : schema.description;
  return labelled(slot, [extra ? h("div", { class: "bar" }, input, extra) : input, UPLOADED.includes(key) && upload(form, slot)], hint);
}

/** A key that takes one value or a list. A single choice keeps its menu. @param {Form} form @param {Slot} slot */
function oneOrMore(form, slot) {
  const { owner, key, path, schema } = slot;
  if (!choices(schema).length || Array.isArray(owner[key])) return list(form, { ...slot, schema: { ...schema, items: schema } });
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
  const input = h("input", { id: slot.path, value: String(slot.owner[slot.key] ?? ""), placeholder: String(slot.schema.default ?? ""), autocomplete: "off", oninput });
  return labelled(slot, input);
}

/** @param {string} label @param {ArrayBuffer} der */
export const pem = (label, der) =>
  `-----BEGIN ${label}-----\n${btoa(String.fromCharCode(...new Uint8Array(der))).replace(/.{1,64}/g, "$&\n")}-----END ${label}-----\n`;

/** @param {Form} form @param {Slot} slot */
function upload(form, slot) {
  const onchange = async () => {
    const file = input.files?.[0];
    if (!file) return;
    const content = await file.text();
    assign(slot, content.includes("-----BEGIN") ? content : pem(labelOf(slot.key).toUpperCase(), await file.arrayBuffer()));
    form.redraw();
  };
  const input = h("input", { id: `${slot.path} file`, type: "file", "aria-label": `Upload the ${labelOf(slot.key).toLowerCase()}`, onchange });
  return input;
}

/** @param {Slot} slot */
function checkbox(slot) {
  const { owner, key, path, schema } = slot;
  /** @type {HTMLInputElement} */
  const box = h("input", { id: path, type: "checkbox", checked: Boolean(owner[key] ?? schema.default), onchange: () => assign(slot, box.checked) });
  return h("div", { class: "field", "data-path": path }, h("label", {}, box, labelOf(key)), h("p", { class: "hint" }, prose(schema.description ?? "")));
}

/** @param {string} id @param {[string, string][]} options @param {unknown} chosen @param {(value: string) => void} choose */
export function select(id, options, chosen, choose) {
  /** @type {HTMLSelectElement} */
  const element = h("select", { id, onchange: () => choose(element.value) }, options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
  return element;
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

/** Chooses a map's `type`, which empties the map. @param {Form} form @param {Slot} slot */
export function typePicker(form, slot) {
  const { owner, key, path, schema, required } = slot;
  if (required) owner[key] ??= { type: [...variants(schema).keys()][0] };
  /** @type {[string, string][]} */
  const options = [...variants(schema).keys()].map((type) => [type, labelOf(type)]);
  if (!required) options.unshift(["", "default"]);
  return select(path, options, owner[key]?.type, (type) => {
    assign(slot, type && { type });
    form.redraw();
  });
}

/** @param {Form} form @param {Slot} slot */
function tagged(form, slot) {
  const picker = typePicker(form, slot);
  const variant = variants(slot.schema).get(picker.value);
  const inner = variant ? fieldsOf(form, slot.owner[slot.key], slot.path, variant) : [];
  return h("fieldset", { class: "fields" }, labelled(slot, picker, variant?.description ?? ""), inner);
}

/** A map that may be left out. @param {Form} form @param {Slot} slot */
function nested(form, slot) {
  const { owner, key, path, schema } = slot;
  const onchange = () => {
    assign(slot, key in owner ? "" : {});
    form.redraw();
  };
  return h("fieldset", { "data-path": path },
    h("legend", {}, h("label", {}, h("input", { id: path, type: "checkbox", checked: key in owner, onchange }), labelOf(key))),
    h("p", { class: "hint" }, prose(schema.description ?? "")),
    owner[key] && h("div", { class: "fields" }, fieldsOf(form, owner[key], path, schema)),
    owner[key] && form.beside(slot));
}

/** @param {Form} form @param {Slot} slot */
function list(form, slot) {
  /** @type {string[]} */
  const items = [slot.owner[slot.key] ?? []].flat();
  const all = choices(resolved(slot.schema.items ?? {}, form.root));
  if (!all.length) {
    /** @type {HTMLTextAreaElement} */
    const area = h("textarea", { id: slot.path, rows: 2, placeholder: "One on each line", oninput: () => assign(slot, area.value.split("\n").filter(Boolean)) }, items.join("\n"));
    return labelled(slot, area);
  }
  const onchange = () => assign(slot, boxes.filter((box) => box.checked).map((box) => box.value));
  /** @type {HTMLInputElement[]} */
  const boxes = all.map((it) => h("input", { type: "checkbox", value: it.const, checked: items.includes(String(it.const)), onchange }));
  return labelled(slot, h("div", { class: "bar", role: "group" }, boxes.map((box, index) => h("label", { title: all[index]?.description }, box, box.value))));
}

/** A rule's `columns`: names, each with a type, its spellings, and what is stored of it. @param {Form} form @param {Slot} slot */
function columns(form, slot) {
  const kinds = choices(resolved(slot.schema.additionalProperties, form.root)).map((it) => String(it.const));
  const entries = [...Object.entries(slot.owner[slot.key] ?? {}), ["", kinds[0] ?? ""]];
  /** @type {{name: string, column: Tree}[]} */
  const rows = entries.map(([name, it]) => ({ name, column: typeof it === "string" ? { type: it } : { ...it } }));
  const store = () => {
    const named = rows.filter(({ name }) => name).map(({ name, column }) => [name, Object.keys(column).join() === "type" ? column.type : column]);
    assign(slot, named.length ? Object.fromEntries(named) : "");
  };
  const row = (/** @type {{name: string, column: Tree}} */ entry, /** @type {number} */ index) => {
    const { column } = entry;
    const onName = () => {
      entry.name = name.value;
      store();
    };
    const name = h("input", { id: index ? `${slot.path} ${index}` : slot.path, value: entry.name, placeholder: "Name", "aria-label": "Name", oninput: onName });
    const onSpelling = () => {
      assign({ ...slot, owner: column, key: "formats" }, formats.hidden ? "" : formats.value.split("\n").filter(Boolean));
      assign({ ...slot, owner: column, key: "strip" }, strip.hidden ? "" : strip.value);
      store();
    };
    /** @type {HTMLTextAreaElement} */
    const formats = h("textarea", { id: `${slot.path} formats ${index}`, rows: 1, placeholder: "Formats, one on each line", "aria-label": "Formats", oninput: onSpelling }, (column.formats ?? []).join("\n"));
    /** @type {HTMLInputElement} */
    const strip = h("input", { id: `${slot.path} strip ${index}`, value: column.strip ?? "", placeholder: "Characters to strip", "aria-label": "Characters to strip", oninput: onSpelling });
    const showSpellings = () => {
      formats.hidden = !/^(date|time)/.test(column.type);
      strip.hidden = !/^(integer|bigint|decimal|numeric|float|double)/.test(column.type);
    };
    showSpellings();
    const set = (/** @type {string} */ key, /** @type {unknown} */ value) => {
      assign({ ...slot, owner: column, key }, value);
      store();
    };
    const type = select(`${slot.path} type ${index}`, [...new Set([...kinds, column.type ?? "", ""])].map((it) => [it, it || "inferred"]), column.type ?? "", (kind) => {
      set("type", kind);
      showSpellings();
      onSpelling();
    });
    /** @type {HTMLTextAreaElement} */
    const from = h("textarea", { id: `${slot.path} from ${index}`, rows: 1, placeholder: "Names in files, one on each line", "aria-label": "Names in files", oninput: () => set("from", from.value.split("\n").filter(Boolean)) }, [column.from ?? []].flat().join("\n"));
    const stored = select(`${slot.path} stored ${index}`, [["", "keep"], ["mask", "mask"], ["drop", "drop"]], column.mask ? "mask" : column.drop ? "drop" : "", (how) => {
      set("mask", how === "mask" ? "hash" : "");
      set("drop", how === "drop" || "");
    });
    /** @type {HTMLInputElement} */
    const required = h("input", { id: `${slot.path} required ${index}`, type: "checkbox", checked: Boolean(column.required), onchange: () => set("required", required.checked || "") });
    return h("div", { class: "bar" }, name, type, formats, strip, from, stored, h("label", {}, required, "Required"));
  };
  return labelled(slot, [...rows.map(row), button("Add column", form.redraw, { id: `${slot.path} another`, class: "small" })]);
}
