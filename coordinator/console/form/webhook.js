// The address that an Event Grid subscription posts to.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { isAllInOne } from "../pages/nodes.js";
import { announce, button, note } from "../widgets.js";
import { randomKey, standsForSecret } from "./secrets.js";
import { hint } from "./slots.js";
import { isReference } from "./urls.js";

/** Where Event Grid reaches a scanner, once the user has said. It is no part of the pipeline. */
let publicOrigin = "";

/** `run` takes events where it serves the console. In a cluster, the scanners do. @param {AbortSignal} signal */
async function likelyOrigin(signal) {
  /** @type {import("../api.js").ClusterNode[]} */
  const nodes = await get("nodes", signal).catch(() => []);
  if (nodes.some(isAllInOne)) return new URL(".", location.href).href;
  return nodes.find((node) => node.roles.includes("scanner"))?.url ?? "https://SCANNER";
}

/** @param {import("./slots.js").Form} form @param {import("./draft.js").Tree} trigger @param {string} path */
export function webhookAddress(form, trigger, path) {
  const [shown, about] = [h("pre", { id: `${path} address` }), h("div")];
  const update = () => {
    const key = String(trigger.key ?? "");
    const query = key && `?key=${isReference(key) ? "KEY" : encodeURIComponent(key)}`;
    shown.textContent = `${origin.value.trim().replace(/\/+$/, "")}/events/${form.work.draft.pipeline.name ?? "NAME"}${query}`;
    fill(about, hint(isReference(key) ? "The key cannot be shown. Put it in place of `KEY`, or make a new one." : "Copy it now: once the pipeline is saved, its key is never shown again."));
  };
  const oninput = () => (publicOrigin = origin.value);
  const origin = h("input", { id: `${path} origin`, value: publicOrigin, autocomplete: "off", spellcheck: "false", oninput });
  const makeKey = () => {
    // The subscription goes on working until it has the new address.
    if (standsForSecret(form.work, trigger.key ?? "")) trigger.previous_key = trigger.key;
    trigger.key = randomKey();
    form.redraw();
  };
  const copy = async () => {
    getSelection()?.selectAllChildren(shown);
    // Browsers give the clipboard only to pages on HTTPS and on loopback.
    const isCopied = await navigator.clipboard?.writeText(shown.textContent ?? "").then(() => true, () => false);
    announce(isCopied ? note("good", "The address is copied.") : note("warn", "The address is selected. Copy it with the keyboard."));
  };
  const element = h("div", { class: "wide" },
    h("div", { class: "field" }, h("label", { for: origin.id }, "Where Event Grid reaches blobsluice"), origin, hint("Event Grid needs HTTPS and a public name, such as a load balancer's.")),
    h("h3", {}, "Address for the subscription"),
    shown,
    about,
    h("div", { class: "bar" }, button(trigger.key ? "Make a new key" : "Make a key", makeKey, { id: `${path} make` }), button("Copy the address", copy, { id: `${path} copy` })));
  // The key's field lies outside this element.
  queueMicrotask(() => element.parentElement?.addEventListener("input", update));
  update();
  if (!publicOrigin) {
    likelyOrigin(form.signal).then((likely) => {
      origin.value ||= likely;
      update();
    });
  }
  return element;
}
