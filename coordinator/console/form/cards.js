// A list of maps, each on a card that can be moved or removed.

import { h } from "../dom.js";
import { button } from "../widgets.js";
import { grid } from "./slots.js";

/** @typedef {import("./draft.js").Tree} Tree */

/** @param {import("./slots.js").Form} form @param {string} key @param {string} noun @param {Tree} fresh
 * @param {(item: Tree, path: string, index: number) => import("../dom.js").Content} draw */
export function cards(form, key, noun, fresh, draw) {
  const { pipeline } = form.work.draft;
  /** @type {Tree[]} */
  const items = pipeline[key] ?? [];
  const change = (/** @type {() => unknown} */ edit) => () => {
    edit();
    pipeline[key] = items;
    form.redraw();
  };
  const card = (/** @type {Tree} */ item, /** @type {number} */ index) => {
    const move = (/** @type {string} */ text, /** @type {number} */ to) =>
      items.length > 1 && button(text, change(() => items.splice(to, 0, ...items.splice(index, 1))), { id: `${key} ${text} ${index}`, class: "small", disabled: !(to in items) });
    const remove = button("Remove", change(() => items.splice(index, 1)), { id: `${key} remove ${index}`, class: "small" });
    const bar = h("div", { class: "bar" }, h("h2", {}, `${noun} ${index + 1}`), h("span", { class: "push" }), move("Up", index - 1), move("Down", index + 1), remove);
    return h("section", { class: "panel", "data-path": `${key}[${index}]` }, bar, grid(draw(item, `${key}[${index}]`, index)));
  };
  const add = button(`Add ${noun.toLowerCase()}`, change(() => items.push({ ...fresh })), { id: `${key} add` });
  return h("div", { "data-path": key }, items.map(card), h("div", { class: "bar" }, add));
}
