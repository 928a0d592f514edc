// The step for the pipeline's name, where its files lie, and how to sign in there.

import { call, faultOf } from "../api.js";
import { answer, ask, question } from "../dialog.js";
import { h } from "../dom.js";
import { button, panel } from "../widgets.js";
import { sourcesOnly } from "./draft.js";
import { field, fieldsOf, typePicker } from "./fields.js";
import { definition, variants } from "./schema.js";
import { assign, grid, slotOf } from "./slots.js";
import { publicKey } from "./ssh.js";

/** @typedef {import("./slots.js").Form} Form */
/** @typedef {import("./slots.js").Slot} Slot */
/** @typedef {import("./draft.js").Tree} Tree */

const COMMON = ["account", "container", "bucket", "region", "path", "endpoint", "auth", "containers", "ssh", "pgp"];

/** A single source has no name. @param {Tree} pipeline */
export const sourceNames = (pipeline) => Object.keys(pipeline.sources ?? { "": null });

const pathOf = (/** @type {string} */ name) => (name ? `sources.${name}` : "source");

/** The keys that an Azure source needs unless another key names their value. @param {Tree} source */
function alsoRequired({ type, auth, containers }) {
  if (type !== "azure" || auth?.url) return [];
  return [auth?.type !== "connection_string" && "account", !containers && "container"].filter((key) => key !== false);
}

/** @param {Form} form @param {string} name */
function card(form, name) {
  const { pipeline } = form.work.draft;
  const path = pathOf(name);
  /** @type {Slot} */
  const slot = { owner: name ? pipeline.sources : pipeline, key: name || "source", path, schema: definition(form.root, "Source"), required: true };
  const picker = h("div", { class: "field", "data-path": `${path}.type` }, h("label", { for: path }, "Type"), typePicker(form, slot));
  const source = slot.owner[slot.key];
  const remove = () => {
    assign(slot, "");
    form.redraw();
  };
  const beside = (/** @type {Slot} */ inner) => inner.key === "ssh" && publicKey(form, inner);
  const element = h("section", { class: "panel", "data-path": path },
    name && h("div", { class: "bar" }, h("h2", {}, name), sourceNames(pipeline).length > 1 && button("Remove", remove, { class: "small push" })),
    grid(picker, fieldsOf({ ...form, beside }, source, path, variants(slot.schema).get(source.type) ?? {}, COMMON)));
  const markRequired = () => {
    for (const key of ["account", "container"]) element.querySelector(`[id="${CSS.escape(path)}.${key}"]`)?.toggleAttribute("required", alsoRequired(source).some((it) => it === key));
  };
  element.addEventListener("input", markRequired);
  markRequired();
  return element;
}

/** @param {Form} form */
async function addSource(form) {
  const { pipeline, edits } = form.work.draft;
  const nameField = (/** @type {string} */ name, value = "") => answer(name, { required: true, pattern: "[A-Za-z0-9_\\-]+", value });
  const [present, added] = [nameField("present", "main"), nameField("added")];
  const refuseTwins = () => added.setCustomValidity((pipeline.sources ? sourceNames(pipeline) : [present.value]).includes(added.value) ? "Another source has this name." : "");
  [present, added].forEach((input) => input.addEventListener("input", refuseTwins));
  const moves = edits ? " The rows that are loaded move with their files, and none is loaded twice." : "";
  const answers = await ask("Add source", [
    !pipeline.sources && question("Name of the present source", present, `With several sources, each path in \`__file\` starts with its source's name.${moves}`),
    question("Name of the new source", added, "Letters, digits, `_` and `-`."),
  ], "Add");
  if (!answers) return;
  pipeline.sources = { ...(pipeline.sources ?? { [present.value]: pipeline.source }), [added.value]: { type: "azure" } };
  delete pipeline.source;
  form.redraw();
  document.getElementById(pathOf(added.value))?.focus();
}

/** @param {Form} form */
export function sourceStep(form) {
  const { pipeline, edits } = form.work.draft;
  const name = field(form, slotOf(form, pipeline, "", form.root, "name"));
  // A pipeline cannot be renamed, since the ledger knows it by its name.
  name.querySelector("input")?.toggleAttribute("readonly", Boolean(edits));
  return [
    panel(grid(name)),
    sourceNames(pipeline).map((it) => card(form, it)),
    h("div", { class: "bar" }, button("Add source", () => addSource(form), { id: "add source" })),
  ];
}

/** Lists a folder of each source, and gives the faults. @param {Form} form @param {import("../api.js").Limits} limits */
export async function trySources({ work: { draft } }, limits) {
  // A SAS may be valid for only the folder that the rules read.
  const folder = String(draft.pipeline.rules?.[0]?.folder ?? "").replace(/([^/])$/, "$1/");
  const list = (/** @type {string} */ source) =>
    call("POST", "drafts/browse", { draft: sourcesOnly(draft), place: { source, folder } }, limits).then(() => [], (error) => [{ key: pathOf(source), ...faultOf(error) }]);
  return (await Promise.all(sourceNames(draft.pipeline).map(list))).flat();
}
