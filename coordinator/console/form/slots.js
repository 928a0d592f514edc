// What every field is made of. Fields write straight into the draft, and a key at its default is left out of it.

import { h } from "../dom.js";
import { prose } from "../prose.js";
import { resolved } from "./schema.js";
import { labelOf } from "./words.js";

/** @typedef {import("./schema.js").Schema} Schema */
/** @typedef {import("../dom.js").Content} Content */
/** @typedef {import("./draft.js").Tree} Tree */
/** One key of the draft. `path` names it as mistakes do, such as `rules[0].format`.
 * @typedef {{owner: Tree, key: string, path: string, schema: Schema, required?: boolean}} Slot */
/** `redraw` is for a change that alters which fields there are. `beside` gives extra controls for a field, if it has any.
 * @typedef {{root: Schema, work: import("./draft.js").Work, signal: AbortSignal, redraw: () => void,
 *   beside?: (slot: Slot) => Content}} Form */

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

/** @param {string | undefined} text */
export const hint = (text) => text && h("p", { class: "hint" }, prose(text));

/** @param {Slot} slot @param {Content} control @param {string} [about] */
export const labelled = ({ path, key, schema }, control, about = schema.description) =>
  h("div", { class: "field", "data-path": path }, h("label", { for: path }, labelOf(key)), control, hint(about));

/** @param {Content[]} content */
export const grid = (...content) => h("div", { class: "fields" }, ...content);

/** @param {string} text */
export const linesOf = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);
