// The pieces that pages share.

import { faultOf } from "./api.js";
import { h, redraw } from "./dom.js";
import { ago, capitalised } from "./format.js";

/** @typedef {import("./dom.js").Content} Content */
/** What a page gets. `signal` is aborted when the user leaves it.
 * @typedef {{signal: AbortSignal, mayAct: boolean, query: URLSearchParams}} Visit */

/** @type {Record<string, string>} */
const TONES = {
  ok: "good", loaded: "good", failed: "bad", needs_person: "bad", held: "warn", deferred: "warn", retrying: "warn",
  starting: "busy", queued: "busy", loading: "busy",
};

/** @param {string} state */
export const badge = (state) =>
  h("span", { class: `state ${TONES[state] ?? ""}` }, state === "needs_person" ? "needs a person" : state);

/** The time of the last load is kept only in the memory of `run` or the coordinator. */
export const NO_LOAD_SEEN = "none since start-up";

/** @param {string | null} moment @param {string} [otherwise] */
export const time = (moment, otherwise = "never") =>
  moment ? h("time", { datetime: moment, title: moment }, ago(moment)) : h("span", { class: "quiet" }, otherwise);

/** Shows what stands between backticks as code. @param {string} text */
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));

/** @param {string} tone @param {Content[]} content */
export const note = (tone, ...content) => h("div", { class: `note ${tone}` }, ...content);

/** @param {import("./api.js").Fault} fault */
export function faultNote({ cause, remedy, line, member }) {
  const where = [member && `In ${member}`, line && `Line ${line}`].filter(Boolean).map((part) => `${part}: `).join("");
  return note(
    "bad",
    h("div", {}, prose(capitalised(where + cause))),
    remedy && h("div", { class: "quiet" }, prose(capitalised(remedy))),
  );
}

/** @param {Content[]} content */
export const panel = (...content) => h("section", { class: "panel" }, ...content);

/** @param {string} title @param {string} next @param {Content} [action] */
export const empty = (title, next, action) =>
  h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, prose(next)), action);

/** A heading that starts with `#` makes a column of numbers. @param {string[]} headings @param {Content[][]} rows */
export function table(headings, rows) {
  const kind = (/** @type {number} */ index) => ({ class: headings[index]?.startsWith("#") && "number" });
  const head = headings.map((text, index) => h("th", { scope: "col", ...kind(index) }, text.replace("#", "")));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell, index) => h("td", kind(index), cell))));
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/** @param {string} label @param {[string, string][]} links Each a text and an address. @param {string} current */
export const tabs = (label, links, current) =>
  h("nav", { "aria-label": label }, links.map(([text, href]) => h("a", { href, "aria-current": text === current && "page" }, text)));

/** @param {HTMLElement} notice */
export function announce(notice) {
  document.getElementById("notices")?.append(notice);
  setTimeout(() => notice.remove(), 8000);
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

/** Opens a dialog, and gives its form's values, or null if it was cancelled. With no `verb`, it has only a Close button.
 * @param {string} title @param {Content} content @param {string} [verb] @returns {Promise<FormData | null>} */
export function ask(title, content, verb) {
  const form = h(
    "form",
    { method: "dialog" },
    h("h2", {}, title),
    content,
    h("div", { class: "bar" }, button(verb ? "Cancel" : "Close", () => dialog.close()), verb && h("button", { class: "primary", value: "yes" }, verb)),
  );
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      resolve(dialog.returnValue ? new FormData(form) : null);
      dialog.remove();
    });
  });
}

/** An element that keeps itself up to date. The event `refresh` on the window makes it do so at once.
 * @template T @param {AbortSignal} signal @param {() => Promise<T>} load @param {(data: T) => Content} draw */
export function live(signal, load, draw) {
  const element = h("div", {}, h("p", { class: "quiet" }, "Loading…"));
  let [shown, timer, latest] = ["", 0, 0];
  const update = async () => {
    clearTimeout(timer);
    const [turn, start] = [++latest, Date.now()];
    const got = await load().then((data) => ({ data }), (error) => ({ fault: faultOf(error) }));
    if (signal.aborted || turn !== latest) return;
    if (shown !== JSON.stringify(got)) redraw(element, "data" in got ? draw(got.data) : faultNote(got.fault));
    shown = JSON.stringify(got);
    // A slow answer is asked for less often, so that an open page costs the Destination little.
    timer = setTimeout(update, Math.min(30_000, Math.max(document.hidden ? 30_000 : 2000, 10 * (Date.now() - start))));
  };
  addEventListener("refresh", update, { signal });
  document.addEventListener("visibilitychange", update, { signal });
  signal.addEventListener("abort", () => clearTimeout(timer));
  update();
  return element;
}

export const refresh = () => dispatchEvent(new Event("refresh"));
