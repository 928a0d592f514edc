// The pieces that pages share.

import { faultOf } from "./api.js";
import { h } from "./dom.js";
import { ago, capitalised } from "./format.js";
import { prose } from "./prose.js";

/** @typedef {import("./dom.js").Content} Content */
/** What a page gets. `signal` is aborted when the user leaves it.
 * @typedef {{signal: AbortSignal, mayAct: boolean}} Visit */

const NOTICE_MILLISECONDS = 8000;

/** @param {string} text @param {string} [tone] */
export const badge = (text, tone = "") => h("span", { class: `state ${tone}` }, text);

/** @param {string | null} moment @param {string} [otherwise] */
export const time = (moment, otherwise = "never") =>
  moment ? h("time", { datetime: moment, title: moment }, ago(moment)) : h("span", { class: "quiet" }, otherwise);

/** @param {string} tone @param {Content[]} content */
export const note = (tone, ...content) => h("div", { class: `note ${tone}` }, ...content);

/** @param {import("./api.js").Fault} fault @param {Content} [buttons] */
export function faultNote({ cause, remedy, line, member }, buttons) {
  const where = [member && `In ${member}`, line && `Line ${line}`].filter(Boolean).map((part) => `${part}: `).join("");
  return note(
    "bad",
    h("div", {}, prose(capitalised(where + cause))),
    remedy && h("div", { class: "quiet" }, prose(capitalised(remedy))),
    buttons && h("div", { class: "bar" }, buttons),
  );
}

/** @param {Content[]} content */
export const panel = (...content) => h("section", { class: "panel" }, ...content);

/** @param {string} title @param {string} next @param {Content} [action] */
export const empty = (title, next, action) =>
  h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, prose(next)), action);

/** A heading that starts with `#` makes a column of numbers. On a narrow screen, each row is a card.
 * @param {string[]} headings @param {Content[][]} rows */
export function table(headings, rows) {
  const labels = headings.map((text) => text.replace("#", ""));
  const kind = (/** @type {number} */ index) => headings[index]?.startsWith("#") && "number";
  const head = labels.map((text, index) => h("th", { scope: "col", class: kind(index) }, text));
  const cell = (/** @type {Content} */ content, /** @type {number} */ index) => h("td", { class: kind(index), "data-label": labels[index] }, content);
  const body = rows.map((cells) => h("tr", {}, cells.map(cell)));
  return h("table", { class: "cards" }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
}

/** @param {string} label @param {[string, string][]} links Each a text and an address. @param {string} current */
export const tabs = (label, links, current) =>
  h("nav", { "aria-label": label }, links.map(([text, href]) => h("a", { id: `${label} ${text}`, href, "aria-current": text === current && "page" }, text)));

/** @param {string} id @param {[string, string][]} options Each a value and a text. @param {unknown} chosen
 * @param {(value: string) => void} [choose] */
export function select(id, options, chosen, choose) {
  /** @type {HTMLSelectElement} */
  const element = h("select", { id, name: id, onchange: () => choose?.(element.value) }, options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
  return element;
}

/** Shows a note in the window's corner. Good news goes by itself, and anything else stays until it is dismissed.
 * @param {HTMLElement} notice */
export function announce(notice) {
  const notices = document.getElementById("notices");
  notice.append(h("button", { class: "small", onclick: () => notice.remove() }, "Dismiss"));
  [...(notices?.children ?? [])].find((shown) => shown.textContent === notice.textContent)?.remove();
  notices?.append(notice);
  if (notice.classList.contains("good")) setTimeout(() => notice.remove(), NOTICE_MILLISECONDS);
}

/** Says in the window's corner that work goes on, for as long as it does.
 * @template T @param {string} text @param {Promise<T>} work */
export function during(text, work) {
  const notice = note("busy", text);
  document.getElementById("notices")?.append(notice);
  return work.finally(() => notice.remove());
}

/** A button that cannot be pressed again while its action runs. If the action fails, a notice shows the fault.
 * @param {string} text @param {() => unknown} action @param {import("./dom.js").Attributes} [attributes] */
export function button(text, action, attributes = {}) {
  const onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      announce(faultNote(faultOf(error)));
    }
    element.ariaBusy = null;
  };
  const element = h("button", { type: "button", onclick, ...attributes }, text);
  return element;
}
