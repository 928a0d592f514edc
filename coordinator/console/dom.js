// Builds elements. A string always becomes a text node, so nothing that a user wrote can become markup.

/** @typedef {Node | string | false | null | undefined | Contents} Content */
/** @typedef {Array<Content>} Contents */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/** @param {Element} element @param {Content[]} content */
export function fill(element, ...content) {
  element.replaceChildren(.../** @type {any[]} */ (content).flat(Infinity).filter(Boolean));
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Content[]} content */
function build(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...content);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} T @param {T} tag @param {Attributes} [attributes] @param {Content[]} content */
export const h = (tag, attributes = {}, ...content) => build(document.createElement(tag), attributes, content);

/** @param {string} tag @param {Attributes} attributes @param {Content[]} content */
export const svg = (tag, attributes, ...content) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);

/** @param {Element} element */
const controls = (element) =>
  /** @type {HTMLElement[]} */ ([...element.querySelectorAll("a[href], button:enabled, input, select, textarea, summary, [tabindex]")]);

/** Draws an element's content again, and keeps the focus, what was unfolded and what was scrolled. If the focused
 * control is gone, the one that now has its place gets the focus.
 * @param {HTMLElement} element @param {Content} content */
export function redraw(element, content) {
  const focused = document.activeElement;
  const place = controls(element).findIndex((control) => control === focused);
  const hadFocus = element.contains(focused);
  const unfolded = [...element.querySelectorAll("details[open] > summary[id]")].map((summary) => summary.id);
  const scrolled = [...element.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  fill(element, content);
  for (const id of unfolded) document.getElementById(id)?.parentElement?.setAttribute("open", "");
  element.querySelectorAll(".scroll").forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
  if (!hadFocus) return;
  const now = controls(element);
  const heir = now.find((control) => control.id && control.id === focused?.id) ?? now[Math.min(Math.max(place, 0), now.length - 1)];
  if (!heir) element.tabIndex = -1;
  (heir ?? element).focus({ preventScroll: true });
}

/** @param {string} name @param {string} text */
export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/yaml" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
