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

/** Draws an element's content again, and keeps the focus and what was unfolded. Both are known by `id`.
 * @param {Element} element @param {Content} content */
export function redraw(element, content) {
  const focused = element.contains(document.activeElement) ? document.activeElement?.id : "";
  const unfolded = [...element.querySelectorAll("details[open] > summary[id]")].map((summary) => summary.id);
  fill(element, content);
  for (const id of unfolded) document.getElementById(id)?.parentElement?.setAttribute("open", "");
  if (focused) document.getElementById(focused)?.focus();
}

/** @param {string} name @param {string} text */
export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/yaml" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
