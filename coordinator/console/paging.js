// Searches, filters and page numbers. They live in the address, so a reload, a link and Back all keep them.

import { parameter, setParameters } from "./address.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { button, select } from "./widgets.js";

export const PAGE_SIZE = 50;
const TYPING_PAUSE = 250;
const FIRST_PAGE = { page: "", after: "" };

/** From 1. */
export const pageNumber = () => Math.max(1, Number.parseInt(parameter("page")) || 1);

/** @param {string} label @param {AbortSignal} signal */
export function searchBox(label, signal) {
  let typing = 0;
  const oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => signal.aborted || setParameters({ search: box.value.trim(), ...FIRST_PAGE }), TYPING_PAUSE);
  };
  const box = h("input", { id: "search", type: "search", "aria-label": label, placeholder: label, value: parameter("search"), oninput });
  addEventListener("hashchange", () => (box.value = parameter("search")), { signal });
  return box;
}

/** @param {string} name The parameter. @param {string} label @param {[string, string][]} options @param {AbortSignal} signal */
export function filter(name, label, options, signal) {
  const menu = select(name, options, parameter(name), (value) => setParameters({ [name]: value, ...FIRST_PAGE }, { isStep: true }));
  menu.ariaLabel = label;
  addEventListener("query", () => (menu.value = parameter(name)), { signal });
  return menu;
}

/** @param {string} text @param {(() => void) | false} back @param {(() => void) | false} on @param {string} [backText] */
export const pager = (text, back, on, backText = "Previous") =>
  (back || on) && h("div", { class: "bar pager" },
    h("span", { class: "quiet push" }, text),
    button(backText, () => back && back(), { id: "previous", disabled: !back }),
    button("Next", () => on && on(), { id: "next", disabled: !on }));

/** @param {boolean} hasMore @param {number} [total] */
export function numberedPager(hasMore, total) {
  const page = pageNumber();
  const turnTo = (/** @type {number} */ to) => () => setParameters({ page: to > 1 ? String(to) : "" }, { isStep: true });
  const pages = total ? ` of ${count(Math.ceil(total / PAGE_SIZE))}` : "";
  return pager(`Page ${page}${pages}`, page > 1 && turnTo(page - 1), hasMore && turnTo(page + 1));
}

/** For a list in which each page starts after a key. The history keeps the earlier pages' keys, and a link does not.
 * @param {string | null} next */
export function keyedPager(next) {
  const [page, after] = [pageNumber(), parameter("after")];
  /** @type {string[]} */
  const earlier = history.state ?? [];
  const back = () => {
    const start = earlier.at(-1);
    setParameters(start ? { page: String(page - 1), after: start } : FIRST_PAGE, { isStep: true, state: earlier.slice(0, -1) });
  };
  const on = () => setParameters({ page: String(page + 1), after: next ?? "" }, { isStep: true, state: [...earlier, after] });
  return pager(`Page ${page}`, Boolean(after) && back, Boolean(next) && on, page > 2 && !earlier.length ? "First page" : "Previous");
}

/** The address's page of a list that is all at hand, and its pager. @template T @param {T[]} items */
export function pageOf(items) {
  const end = pageNumber() * PAGE_SIZE;
  return { shown: items.slice(end - PAGE_SIZE, end), pager: numberedPager(items.length > end, items.length) };
}
