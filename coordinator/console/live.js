// Parts of a page that keep themselves up to date.

import { faultOf } from "./api.js";
import { h, redraw } from "./dom.js";
import { faultNote } from "./widgets.js";

/** @typedef {import("./dom.js").Content} Content */

const [SHORTEST_PAUSE, LONGEST_PAUSE] = [2000, 30_000];

/** Has every live element load at once. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/** A fault takes the place of what was shown, since that may no longer be so.
 * @template T @param {AbortSignal} signal @param {(signal: AbortSignal) => Promise<T>} load
 * @param {(data: T) => Content} draw @param {(error: unknown) => Content} [drawError] */
export function live(signal, load, draw, drawError = (error) => faultNote(faultOf(error))) {
  const element = h("div", {}, h("p", { class: "quiet" }, "Loading…"));
  let [shown, timer, latest] = ["", 0, new AbortController()];
  const update = async () => {
    clearTimeout(timer);
    // A browser has six connections to a server, so a request that nobody waits for must give up its own.
    latest.abort();
    latest = new AbortController();
    const [wanted, start] = [AbortSignal.any([signal, latest.signal]), Date.now()];
    const got = await load(wanted).then((data) => ({ data }), (error) => ({ error }));
    if (wanted.aborted) return;
    const state = JSON.stringify([got, location.hash]);
    if (shown !== state) redraw(element, "data" in got ? draw(got.data) : drawError(got.error));
    shown = state;
    // A slow answer is asked for less often, so that an open page costs the Destination little.
    const pause = "data" in got ? Math.min(LONGEST_PAUSE, Math.max(SHORTEST_PAUSE, 5 * (Date.now() - start))) : SHORTEST_PAUSE;
    timer = setTimeout(update, document.hidden ? LONGEST_PAUSE : pause);
  };
  for (const event of ["refresh", "query"]) addEventListener(event, update, { signal });
  document.addEventListener("visibilitychange", update, { signal });
  signal.addEventListener("abort", () => clearTimeout(timer));
  update();
  return element;
}
