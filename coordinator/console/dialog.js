// Dialogs. Each belongs to the page that opened it.

import { h } from "./dom.js";
import { prose } from "./prose.js";
import { button } from "./widgets.js";

/** @typedef {import("./dom.js").Content} Content */

/** Opens a dialog, and gives its form's values, or null if it was cancelled. The value `verb` names the button that
 * was pressed. With no verbs, it has only a Close button.
 * @param {string} title @param {Content} content @param {string[]} verbs The last is the main one.
 * @returns {Promise<FormData | null>} */
export function ask(title, content, ...verbs) {
  const confirm = (/** @type {string} */ verb) => h("button", { class: verb === verbs.at(-1) && "primary", value: verb }, verb);
  const buttons = h("div", { class: "bar" }, button(verbs.length ? "Cancel" : "Close", () => dialog.close()), verbs.map(confirm));
  const form = h("form", { method: "dialog" }, h("h2", {}, title), content, buttons);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title }, form);
  const opener = document.activeElement?.id;
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      const answers = new FormData(form);
      answers.set("verb", dialog.returnValue);
      dialog.remove();
      // The page may have drawn the button again meanwhile.
      if (opener) document.getElementById(opener)?.focus();
      resolve(dialog.returnValue ? answers : null);
    });
  });
}

export const cancelDialogs = () => document.querySelectorAll("dialog").forEach((dialog) => dialog.close(""));

/** @param {string} label @param {HTMLElement} control It needs an `id`. @param {string} [hint] */
export function question(label, control, hint) {
  const isBox = control.getAttribute("type") === "checkbox";
  return h("div", { class: "field" }, h("label", { for: control.id }, isBox && control, label), !isBox && control, hint && h("p", { class: "hint" }, prose(hint)));
}

/** @param {string} name @param {import("./dom.js").Attributes} [attributes] */
export const answer = (name, attributes) => h("input", { id: `asked-${name}`, name, autocomplete: "off", spellcheck: "false", ...attributes });
