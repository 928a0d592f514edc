// The frame around the pages: signing in, the theme, and which page an address shows.

import { call, faultOf, Refusal } from "./api.js";
import { fill, h } from "./dom.js";
import { editorPage } from "./editor.js";
import { ago } from "./format.js";
import { nodesPage, pipelinesPage } from "./lists.js";
import { pipelinePage } from "./pipeline.js";
import { button, empty, faultNote, prose, tabs } from "./widgets.js";

const part = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
let visit = new AbortController();

/** @param {string[]} path @param {import("./widgets.js").Visit} visit @returns {Promise<import("./dom.js").Content>} */
async function page([section, name, tab], visit) {
  if (!section) return pipelinesPage(visit);
  if (section === "nodes") return nodesPage(visit);
  if (section === "pipelines" && name && tab !== "edit") return pipelinePage(name, tab ?? "overview", visit);
  if (section !== "new" && tab !== "edit") return empty("There is no such page", "Choose one above.");
  return visit.mayAct ? editorPage(name) : empty("This token is read-only", "Sign in with the cluster's token to change pipelines.");
}

function signIn() {
  const token = h("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const problem = h("div", { role: "alert" });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    call("POST", "session", { token: token.value }).then(show, (error) => fill(problem, faultNote(faultOf(error))));
  };
  const hint = h("p", { class: "hint" }, prose("The value of `BLOBSLUICE_TOKEN`, or the read-only token."));
  const field = h("div", { class: "field" }, h("label", { for: "token" }, "Token"), token, hint);
  const submit = h("p", {}, h("button", { class: "primary" }, "Sign in"));
  fill(part("main"), h("form", { class: "panel narrow", onsubmit }, h("h2", {}, "Sign in"), field, problem, submit));
  fill(part("header nav"));
  fill(part("#account"));
  token.focus();
}

function themePicker() {
  const apply = () => (document.documentElement.dataset.theme = localStorage.theme = picker.value);
  const options = ["system", "light", "dark"].map((value) => h("option", { value, selected: value === localStorage.theme }, `Theme: ${value}`));
  const picker = h("select", { "aria-label": "Theme", onchange: apply }, options);
  apply();
  return picker;
}

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const address = new URL(location.hash.slice(1), "page://console");
  try {
    const path = address.pathname.split("/").filter(Boolean).map(decodeURIComponent);
    /** @type {import("./api.js").Session} */
    const session = await call("GET", "session");
    const content = await page(path, { signal, mayAct: session.may_act, query: address.searchParams });
    if (signal.aborted) return;
    part("header nav").replaceWith(tabs("Console", [["Pipelines", "#/"], ["Nodes", "#/nodes"]], path[0] === "nodes" ? "Nodes" : "Pipelines"));
    const signOut = session.needs_token && button("Sign out", () => call("DELETE", "session").then(show));
    fill(part("#account"), !session.may_act && h("span", { class: "state" }, "read-only"), themePicker(), signOut);
    fill(part("main"), content);
    part("main").focus({ preventScroll: true });
    document.title = [path[1], "blobsluice"].filter(Boolean).join(" · ");
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) signIn();
    else fill(part("main"), faultNote(faultOf(error)));
  }
}

addEventListener("hashchange", show);
addEventListener("signed-out", () => {
  visit.abort();
  signIn();
});
setInterval(() => document.querySelectorAll("time").forEach((time) => (time.textContent = ago(time.dateTime))), 1000);
themePicker();
show();
