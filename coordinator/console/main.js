// The frame around the pages: signing in, the theme, and which page an address shows.

import { pagePath } from "./address.js";
import { call, faultOf, get, hasStatus } from "./api.js";
import { cancelDialogs } from "./dialog.js";
import { fill, h, redraw } from "./dom.js";
import { forgetDrafts } from "./form/draft.js";
import { editorPage } from "./form/editor.js";
import { ago } from "./format.js";
import { nodesPage } from "./pages/nodes.js";
import { missingPipeline, pipelinePage } from "./pages/pipeline.js";
import { pipelinesPage } from "./pages/pipelines.js";
import { forgetVerdicts } from "./pages/verify.js";
import { prose } from "./prose.js";
import { badge, button, empty, faultNote, tabs } from "./widgets.js";

const RETRY_PAUSE = 2000;

const part = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
let visit = new AbortController();
/** @type {import("./api.js").Session | null} */
let session = null;
let shownPath = "";

/** @param {string[]} path @param {import("./widgets.js").Visit} visit @returns {Promise<import("./dom.js").Content>} */
async function page([section, name, tab], visit) {
  if (!section) return pipelinesPage(visit);
  if (section === "nodes") return nodesPage(visit);
  if (section === "pipelines" && name && tab !== "edit") return pipelinePage(name, tab ?? "overview", visit);
  if (section !== "new" && tab !== "edit") return empty("There is no such page", "Choose one above.");
  return visit.mayAct ? editorPage(name, visit.signal) : empty("This token is read-only", "Sign in with the cluster's token to change pipelines.");
}

/** Ends all that belongs to the page that is shown. */
function leavePage() {
  visit.abort();
  visit = new AbortController();
  cancelDialogs();
}

function signIn() {
  leavePage();
  const hasEnded = session !== null;
  [session, shownPath] = [null, ""];
  const token = h("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const problem = h("div", { role: "alert" });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    call("POST", "session", { token: token.value.trim() }).then(show, (error) => fill(problem, faultNote(faultOf(error))));
  };
  const hint = h("p", { class: "hint" }, prose("The value of `BLOBSLUICE_TOKEN`, or the read-only token."));
  const field = h("div", { class: "field" }, h("label", { for: "token" }, "Token"), token, hint);
  const submit = h("p", {}, h("button", { class: "primary" }, "Sign in"));
  const why = hasEnded && h("p", {}, "Your session has ended. Sign in to go on where you were.");
  fill(part("main"), h("form", { class: "panel narrow", onsubmit }, h("h2", {}, "Sign in"), why, field, problem, submit));
  fill(part("#sections"));
  fill(part("#account"));
  token.focus();
}

async function signOut() {
  await call("DELETE", "session");
  session = null;
  signIn();
  forgetDrafts();
  forgetVerdicts();
  fill(part("#notices"));
}

function themePicker() {
  const apply = () => (document.documentElement.dataset.theme = localStorage.theme = picker.value);
  const options = ["system", "light", "dark"].map((value) => h("option", { value, selected: value === localStorage.theme }, `Theme: ${value}`));
  const picker = h("select", { id: "theme", "aria-label": "Theme", onchange: apply }, options);
  apply();
  return picker;
}

/** @param {string | undefined} section */
function drawHeader(section) {
  redraw(part("#sections"), tabs("Console", [["Pipelines", "#/"], ["Nodes", "#/nodes"]], section === "nodes" ? "Nodes" : "Pipelines"));
  redraw(part("#account"), [session?.may_act === false && badge("read-only"), themePicker(), session?.needs_token && button("Sign out", signOut)]);
}

/** A pipeline's name needs no escaping, so the path is taken as it stands. */
function show() {
  leavePage();
  shownPath = pagePath();
  const path = shownPath.split("/").filter(Boolean);
  const focused = part("main").contains(document.activeElement) ? document.activeElement?.id : "";
  drawHeader(path[0]);
  document.title = [path[1], "blobsluice"].filter(Boolean).join(" · ");
  fill(part("main"), h("p", { class: "quiet" }, "Loading…"));
  const { signal } = visit;
  const attempt = async () => {
    try {
      session ??= /** @type {import("./api.js").Session} */ (await get("session", signal));
      const content = await page(path, { signal, mayAct: session.may_act });
      if (signal.aborted) return;
      drawHeader(path[0]);
      fill(part("main"), content);
      ((focused && document.getElementById(focused)) || part("main")).focus({ preventScroll: true });
    } catch (error) {
      if (signal.aborted) return;
      if (hasStatus(error, 401)) return signIn();
      fill(part("main"), hasStatus(error, 404) ? missingPipeline(path[1] ?? "") : faultNote(faultOf(error)));
      setTimeout(() => signal.aborted || attempt(), RETRY_PAUSE);
    }
  };
  attempt();
}

/** A double click's second half would land on whatever the first put in its place, such as Resume.
 * @param {MouseEvent} event */
function ignoreSecondClick(event) {
  if (event.detail < 2 || !(event.target instanceof Element && event.target.closest("button, a"))) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("hashchange", () => {
  if (pagePath() !== shownPath) return show();
  cancelDialogs();
  dispatchEvent(new Event("query"));
});
addEventListener("signed-out", () => session && signIn());
addEventListener("click", ignoreSecondClick, { capture: true });
setInterval(() => document.querySelectorAll("time").forEach((time) => (time.textContent = ago(time.dateTime))), 1000);
show();
