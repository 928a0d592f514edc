// The folder picker.

import { call, faultOf } from "../api.js";
import { ask } from "../dialog.js";
import { fill, h, redraw } from "../dom.js";
import { count } from "../format.js";
import { PAGE_SIZE, pager } from "../paging.js";
import { button, faultNote, select } from "../widgets.js";
import { sourcesOnly } from "./draft.js";
import { sourceNames } from "./source.js";

/** @typedef {{source: string, container: string | null, folder: string}} Place */
/** @typedef {{containers: string[], folders: string[], files: string[], matches: number, is_partial: boolean}} Listing */

const TYPING_PAUSE = 250;

/** Gives the chosen place, or null. @param {import("./draft.js").Draft} draft @param {string} start @returns {Promise<Place | null>} */
export async function pickFolder(draft, start) {
  const sources = sourceNames(draft.pipeline);
  /** @type {Place} */
  const place = { source: sources[0] ?? "", container: null, folder: start && start.replace(/\/?$/, "/") };
  const [bar, view] = [h("div", { class: "bar" }), h("div")];
  let [latest, typing] = [new AbortController(), 0];
  const oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => list(0), TYPING_PAUSE);
  };
  // Enter would choose the folder before the search has ended.
  const onkeydown = (/** @type {KeyboardEvent} */ event) => void (event.key === "Enter" && event.preventDefault());
  const search = h("input", { id: "pick search", type: "search", "aria-label": "Search this folder", placeholder: "Search this folder", oninput, onkeydown });

  /** @param {Partial<Place>} change */
  const go = (change) => {
    Object.assign(place, change);
    search.value = "";
    return list(0);
  };

  /** @param {string[]} containers */
  function drawBar(containers) {
    const menu = (/** @type {"source" | "container"} */ key, /** @type {string[]} */ names) =>
      names.length > 1 && Object.assign(select(`pick ${key}`, names.map((it) => [it, it]), place[key], (value) => go({ container: null, folder: "", [key]: value })), { ariaLabel: key });
    const up = button("Up", () => go({ folder: place.folder.replace(/[^/]*\/$/, "") }), { id: "pick up", class: "small", disabled: !place.folder });
    redraw(bar, [menu("source", sources), menu("container", containers), up, h("code", { class: "wrap" }, `/${place.folder}`)]);
  }

  /** @param {Listing} listing @param {number} skip */
  function names({ folders, files, matches, is_partial: isPartial }, skip) {
    const below = (/** @type {string} */ path) => path.slice(place.folder.length);
    const end = skip + folders.length + files.length;
    return [
      h("div", { class: "folders" },
        !matches && h("p", { class: "quiet" }, search.value ? "No name matches." : "There is nothing here."),
        folders.map((folder) => button(below(folder), () => go({ folder }), { class: "mono" })),
        files.map((file) => h("p", { class: "mono quiet wrap" }, below(file)))),
      pager(`${count(skip + 1)} to ${count(end)} of ${count(matches)}`, skip > 0 && (() => list(skip - PAGE_SIZE)), end < matches && (() => list(end))),
      isPartial && h("p", { class: "hint" }, "This folder has more names than one listing gives. If yours is missing, type its path in the form."),
    ];
  }

  /** @param {number} skip */
  async function list(skip) {
    latest.abort();
    const { signal } = (latest = new AbortController());
    const request = { draft: sourcesOnly(draft), place: { ...place, search: search.value.trim(), skip, limit: PAGE_SIZE } };
    try {
      /** @type {Listing} */
      const listing = await call("POST", "drafts/browse", request, { signal });
      drawBar(listing.containers);
      redraw(view, names(listing, skip));
    } catch (error) {
      if (signal.aborted) return;
      drawBar([]);
      redraw(view, h("div", { class: "folders" }, faultNote(faultOf(error))));
    }
  }

  fill(view, h("div", { class: "folders quiet" }, "Listing…"));
  list(0);
  const answers = await ask("Choose a folder", [bar, h("div", { class: "bar" }, search), view], "Choose");
  latest.abort();
  return answers && place;
}
