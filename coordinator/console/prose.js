// Shows a message of the server's. It was written for a terminal too, so a command in it gives way to its button's name.

import { h } from "./dom.js";

/** @type {Map<string, string>} */
const BUTTONS = new Map([
  ["resync", "Resync"],
  ["resync --rebuild", "Resync with Rebuild"],
  ["resync --rebuild --force", "Resync with Rebuild and Force"],
  ["--rebuild --force", "Rebuild and Force"],
  ["--force", "Force"],
  ["--table", "Resync table"],
  ["sync", "Sync now"],
  ["sync --allow-deletes", "Allow deletes"],
  ["skip", "Skip"],
  ["verify", "Verify"],
  ["retype", "Retype"],
  ["drop --table", "Drop"],
  ["status", "this pipeline's page"],
  ["status --file", "Files"],
  ["blobsluice list", "Pipelines"],
]);

/** For a pipeline that has no table yet. @param {string} text */
export const withoutRebuild = (text) => text.replace(/(; then|, and) run `resync --rebuild`$/, "");

/** What stands between backticks is code. @param {string} text */
export function prose(text) {
  const parts = text.replace(/^Rules\[(\d+)\] /, (_, index) => `Rule ${Number(index) + 1} `).split("`");
  const buttonAt = (/** @type {number} */ index) => BUTTONS.get(parts[index]?.replace(/^retype .*/, "retype") ?? "");
  return parts.map((part, index) => {
    if (index % 2 === 0) return buttonAt(index + 1) ? part.replace(/\brun $/, "use ").replace(/\bRun $/, "Use ") : part;
    return buttonAt(index) ? h("b", {}, buttonAt(index)) : h("code", {}, part);
  });
}
