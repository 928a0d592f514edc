// The field for a rule's `columns`.

import { h } from "../dom.js";
import { button, select } from "../widgets.js";
import { choices, resolved } from "./schema.js";
import { assign, labelled, linesOf } from "./slots.js";

/** @typedef {import("./slots.js").Form} Form */
/** @typedef {import("./slots.js").Slot} Slot */
/** @typedef {import("./draft.js").Tree} Tree */

/** A rule's `columns`: names, each with a type, its spellings, and what is stored of it. @param {Form} form @param {Slot} slot */
export function columns(form, slot) {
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
      entry.name = name.value.trim();
      store();
    };
    const name = h("input", { id: index ? `${slot.path} ${index}` : slot.path, value: entry.name, placeholder: "Name", "aria-label": "Name", oninput: onName });
    const onSpelling = () => {
      assign({ ...slot, owner: column, key: "formats" }, formats.hidden ? "" : linesOf(formats.value));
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
    const from = h("textarea", { id: `${slot.path} from ${index}`, rows: 1, placeholder: "Names in files, one on each line", "aria-label": "Names in files", oninput: () => set("from", linesOf(from.value)) }, [column.from ?? []].flat().join("\n"));
    const stored = select(`${slot.path} stored ${index}`, [["", "keep"], ["mask", "mask"], ["drop", "drop"]], column.mask ? "mask" : column.drop ? "drop" : "", (how) => {
      set("mask", how === "mask" ? "hash" : "");
      set("drop", how === "drop" || "");
    });
    /** @type {HTMLInputElement} */
    const required = h("input", { id: `${slot.path} required ${index}`, type: "checkbox", checked: Boolean(column.required), onchange: () => set("required", required.checked || "") });
    [type.ariaLabel, stored.ariaLabel] = ["Type", "What is stored"];
    return h("div", { class: "column" }, name, type, formats, strip, from, stored, h("label", {}, required, "Required"));
  };
  const element = labelled(slot, [...rows.map(row), button("Add column", form.redraw, { id: `${slot.path} another`, class: "small" })]);
  element.classList.add("wide");
  return element;
}
