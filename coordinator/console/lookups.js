// The parts of the form that look something up on a node: the folder picker, and an SSH key's public half.

import { call, faultOf } from "./api.js";
import { fill, h } from "./dom.js";
import { pem, select } from "./fields.js";
import { ask, button, faultNote } from "./widgets.js";

/** @typedef {import("./api.js").Draft} Draft */

/** The draft with only its sources, so that a half-written rule does not stand in the way. @param {Draft} draft */
function sourcesOnly(draft) {
  const { source, sources } = draft.pipeline;
  return { ...draft, pipeline: { name: "draft", source, sources, rules: [{}] } };
}

/** Gives the chosen folder, or null. @param {Draft} draft @param {string} start */
export async function pickFolder(draft, start) {
  const sources = Object.keys(draft.pipeline.sources ?? { "": null });
  const current = { source: sources[0] ?? "", container: /** @type {string | null} */ (null), folder: start && start.replace(/\/?$/, "/") };
  const view = h("div", {}, h("div", { class: "folders quiet" }, "Listing…"));
  const go = async (/** @type {Partial<typeof current>} */ change) => {
    Object.assign(current, change);
    const pick = (/** @type {"source" | "container"} */ key, /** @type {string[]} */ names) =>
      names.length > 1 && select(`pick ${key}`, names.map((it) => [it, it]), current[key], (value) => go({ container: null, folder: "", [key]: value }));
    /** @type {{containers: string[], folders: string[], files: string[]}} */
    let listing = { containers: [], folders: [], files: [] };
    const fault = await call("POST", "drafts/browse", { draft: sourcesOnly(draft), place: current }).then((found) => void (listing = found), faultOf);
    const below = (/** @type {string} */ path) => path.slice(current.folder.length);
    const up = button("Up", () => go({ folder: current.folder.replace(/[^/]*\/$/, "") }), { class: "small", disabled: !current.folder });
    fill(view,
      h("div", { class: "bar" }, pick("source", sources), pick("container", listing.containers), up, h("code", { class: "wrap" }, `/${current.folder}`)),
      h("div", { class: "folders" },
        fault ? faultNote(fault) : listing.folders.length + listing.files.length === 0 && h("p", { class: "quiet" }, "There is nothing here."),
        listing.folders.map((folder) => button(below(folder), () => go({ folder }), { class: "mono" })),
        listing.files.map((file) => h("p", { class: "mono quiet wrap" }, below(file)))));
    /** @type {HTMLElement | null} */ (view.querySelector(".folders button") ?? up)?.focus();
  };
  go({});
  return (await ask("Choose a folder", view, "Choose")) && current.folder;
}

/** @param {Draft} draft @param {import("./fields.js").Slot} slot An `ssh` key. @param {() => void} redraw */
export function publicKey(draft, { owner, key, path }, redraw) {
  const shown = h("div", { id: `${path} public` });
  const show = async () => {
    const copy = sourcesOnly(structuredClone(draft));
    const source = path.startsWith("sources.") ? path.split(".")[1] ?? "" : "";
    // Only a source's key can be asked for, so a Destination's is lent to one.
    if (path.startsWith("destination.")) {
      const standIn = { type: "azure", account: "unused", container: "unused", auth: { type: "anonymous" }, ssh: owner[key] };
      Object.assign(copy.pipeline, { source: standIn, sources: undefined });
    }
    // The key is wanted before the server's details are known.
    const own = source ? copy.pipeline.sources[source] : copy.pipeline.source;
    own.ssh = { host: "", user: "", host_key: "", ...own.ssh };
    const line = await call("POST", "drafts/public-key", { draft: copy, source });
    fill(document.getElementById(shown.id) ?? shown, h("p", {}, "Add this line to the user's ", h("code", {}, "authorized_keys"), ":"), h("pre", {}, line.public_key));
  };
  const generate = async () => {
    const pair = /** @type {CryptoKeyPair} */ (await crypto.subtle.generateKey("Ed25519", true, ["sign"]));
    owner[key].private_key = pem("PRIVATE KEY", await crypto.subtle.exportKey("pkcs8", pair.privateKey));
    delete owner[key].passphrase;
    redraw();
    await show();
  };
  // Browsers make keys only on HTTPS and on loopback.
  const buttons = [isSecureContext && button("Make a key", generate, { id: `${path} make` }), " ", button("Show the public key", show)];
  return [h("p", {}, buttons), shown];
}
