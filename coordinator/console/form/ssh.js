// Makes an SSH key, and shows its public half.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { button } from "../widgets.js";
import { sourcesOnly } from "./draft.js";
import { pem } from "./secrets.js";

/** @param {import("./slots.js").Form} form @param {import("./slots.js").Slot} slot An `ssh` key. */
export function publicKey({ work: { draft }, redraw }, { owner, key, path }) {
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
  const buttons = [isSecureContext && button("Make a key", generate, { id: `${path} make` }), " ", button("Show the public key", show, { id: `${path} show` })];
  return [h("p", {}, buttons), shown];
}
