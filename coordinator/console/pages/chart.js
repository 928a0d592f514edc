// Bars of what was committed over time.

import { h, svg } from "../dom.js";
import { capitalised } from "../format.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM, BARS] = [540, 150, 84, 10, 128, 90];

const clock = (/** @type {number} */ moment) => new Date(moment).toLocaleTimeString("en-GB", { timeStyle: "short" });

/** @param {"rows" | "bytes"} measure @param {(amount: number) => string} spell
 * @param {{samples: import("../api.js").Sample[], minutes: number, until: number}} activity */
export function chart(measure, spell, { samples, minutes, until }) {
  const step = (minutes * 60_000) / BARS;
  const start = Math.ceil(until / step) * step - BARS * step;
  /** @type {number[]} */
  const amounts = Array(BARS).fill(0);
  for (const sample of samples) {
    const index = Math.min(BARS - 1, Math.floor((Date.parse(sample.at) - start) / step));
    if (index >= 0) amounts[index] = (amounts[index] ?? 0) + sample[measure];
  }
  const [most, total, width] = [Math.max(...amounts), amounts.reduce((a, b) => a + b), (WIDTH - LEFT) / BARS];
  const bar = (/** @type {number} */ amount, /** @type {number} */ index) => {
    const height = Math.max(1, ((BOTTOM - TOP) * amount) / most);
    const title = svg("title", {}, `${clock(start + index * step)}: ${spell(amount)}`);
    return amount > 0 && svg("rect", { x: LEFT + index * width, y: BOTTOM - height, width: width - 1, height }, title);
  };
  const level = (/** @type {number} */ y, /** @type {string} */ text) => [
    svg("line", { x1: LEFT, x2: WIDTH, y1: y, y2: y }),
    svg("text", { x: LEFT - 8, y: y + 4, "text-anchor": "end" }, text),
  ];
  const ticks = ["start", "middle", "end"].map((anchor, index) =>
    svg("text", { x: LEFT + (index * (WIDTH - LEFT)) / 2, y: HEIGHT - 6, "text-anchor": anchor }, clock(start + (index * BARS * step) / 2)));
  const title = `${capitalised(measure)}: ${spell(total)}`;
  const frame = { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title };
  return h("div", {}, h("p", { class: "quiet" }, title), svg("svg", frame, level(TOP, most ? spell(most) : ""), level(BOTTOM, "0"), ticks, amounts.map(bar)));
}
