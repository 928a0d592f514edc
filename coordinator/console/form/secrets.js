// Fields for secrets: what one stands for, and how a key gets in from a file.

import { h } from "../dom.js";
import { assign } from "./slots.js";
import { isReference } from "./urls.js";
import { labelOf } from "./words.js";

/** @typedef {import("./slots.js").Form} Form */
/** @typedef {import("./slots.js").Slot} Slot */

/** 256 random bits, which need no escaping in an address. */
export const randomKey = () => [...crypto.getRandomValues(new Uint8Array(32))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

/** Whether a secret lies behind this reference. @param {import("./draft.js").Work} work @param {string} text */
export const standsForSecret = ({ stored, pasted }, text) => Object.hasOwn(stored, text) || Object.hasOwn(pasted, text);

/** What to say of a secret's value, if more than its key's description. @param {Form} form @param {string} path @param {string} value */
export function secretHint({ work }, path, value) {
  if (!value) return work.lost.includes(path) ? "Type this again: a reload keeps no secret." : undefined;
  if (Object.hasOwn(work.pasted, value)) return "This stands for the secret in the pasted file. Leave it, or type another.";
  if (Object.hasOwn(work.stored, value)) return "This stands for the stored secret. Leave it, or type another.";
  return isReference(value) ? "No secret is stored for this, so the node must look it up. Otherwise, type the secret in its place." : undefined;
}

/** @param {string} label @param {ArrayBuffer} bytes */
export function pem(label, bytes) {
  const text = btoa([...new Uint8Array(bytes)].map((byte) => String.fromCharCode(byte)).join(""));
  // PGP's armour has an empty line where its headers would end.
  return `-----BEGIN ${label}-----\n${label.startsWith("PGP") ? "\n" : ""}${text.replace(/.{1,64}/g, "$&\n")}-----END ${label}-----\n`;
}

/** @param {Form} form @param {Slot} slot */
export function upload(form, slot) {
  const onchange = async () => {
    const file = input.files?.[0];
    if (!file) return;
    const content = await file.text();
    const label = slot.path.endsWith("pgp.private_key") ? "PGP PRIVATE KEY BLOCK" : labelOf(slot.key).toUpperCase();
    assign(slot, content.includes("-----BEGIN") ? content : pem(label, await file.arrayBuffer()));
    form.redraw();
  };
  const input = h("input", { id: `${slot.path} file`, type: "file", "aria-label": `Upload the ${labelOf(slot.key).toLowerCase()}`, onchange });
  return input;
}
