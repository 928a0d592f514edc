// Shows each mistake at its own field.

import { h } from "../dom.js";
import { capitalised } from "../format.js";
import { prose } from "../prose.js";
import { exampleOf, labelOf } from "./words.js";

/** @typedef {import("../api.js").Fault} Fault */

/** Whether `key` is `path`, or lies under it. @param {string} key @param {string | undefined} path */
export const isUnder = (key, path) => key === path || key.startsWith(`${path}.`) || key.startsWith(`${path}[`);

/** The field for a key, or for the nearest key above it. @param {Element} step @param {string} key */
export function fieldFor(step, key) {
  const fields = /** @type {HTMLElement[]} */ ([...step.querySelectorAll("[data-path]")]);
  return fields.findLast((field) => isUnder(key, field.dataset.path));
}

/** A mistake for each field that is empty and must not be, or whose number is none. @param {Element} step @returns {Fault[]} */
export const blanks = (step) =>
  /** @type {HTMLInputElement[]} */ ([...step.querySelectorAll("input")])
    .filter((input) => !input.validity.valid || (input.required && !input.value.trim()))
    .map((input) => ({ key: input.id, cause: input.validity.badInput || input.value.trim() ? "this needs a whole number" : "this needs a value" }));

/** The form has labels where the file has paths. @param {string} text @param {string} [key] */
export function inFormWords(text, key) {
  const own = key && text.startsWith(`${key}: `) ? text.slice(key.length + 2) : text;
  return own.replace(/`(?:sources?|destination|(?:triggers|notify)\[\d+\])(?:\.[\w-]+)*\.(\w+)`/g, (_, name) => `“${labelOf(name)}”`);
}

/** Marks the step's fields, and gives the first control that is wrong. @param {Element} step @param {Fault[]} mistakes */
export function markFields(step, mistakes) {
  const controls = mistakes.map(({ key = "", cause, remedy }, index) => {
    const field = fieldFor(step, key);
    if (!field) return null;
    // A mistake in a whole map, such as a source, is no fault of its first field.
    const control = field.matches(".field") ? field.querySelector("input, select, textarea, button") : null;
    const example = control && (control.getAttribute("data-example") ?? exampleOf(key));
    const words = capitalised(inFormWords([cause, remedy].filter(Boolean).join("; "), key));
    const message = h("p", { id: `mistake-${index}`, class: "mistake wide", role: "alert", tabindex: !control && -1 }, prose(words), example && [". For example: ", h("code", {}, example)]);
    if (control) field.append(message);
    else field.prepend(message);
    field.closest("details")?.setAttribute("open", "");
    control?.setAttribute("aria-invalid", "true");
    control?.setAttribute("aria-describedby", message.id);
    return /** @type {HTMLElement} */ (control ?? message);
  });
  return controls.find(Boolean);
}

/** Takes the marks off a field that the user is correcting, and gives the mistakes that are left.
 * @param {Element} step @param {Element} control @param {Fault[]} mistakes */
export function unmarkField(step, control, mistakes) {
  const own = /** @type {HTMLElement | null} */ (control.closest("[data-path], [data-part-of]"));
  const path = own?.dataset.partOf ?? own?.dataset.path ?? "";
  return mistakes.filter(({ key = "" }) => {
    const field = fieldFor(step, key);
    if (!field || !isUnder(path, field.dataset.path)) return true;
    field.querySelector(":scope > .mistake")?.remove();
    field.querySelector(":scope > [aria-invalid], :scope > .bar > [aria-invalid]")?.removeAttribute("aria-invalid");
    return false;
  });
}
