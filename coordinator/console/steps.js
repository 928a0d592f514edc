// The steps of the form: which keys each has, and which of them are common enough to be shown at once.

import { h } from "./dom.js";
import { assign, field, fieldsOf, labelled, slotOf, typePicker } from "./fields.js";
import { resolved, variants } from "./schema.js";
import { button, empty, panel } from "./widgets.js";

/** @typedef {import("./fields.js").Form} Form */
/** @typedef {import("./fields.js").Tree} Tree */
/** @typedef {import("./fields.js").Slot} Slot */
/** @typedef {(form: Form, pipeline: Tree) => import("./dom.js").Content} Step */

const SIGN_IN = ["auth", "ssh", "authority_host"];
const definition = (/** @type {Form} */ form, /** @type {string} */ name) => resolved({ $ref: `#/$defs/${name}` }, form.root);
const grid = (/** @type {import("./dom.js").Content[]} */ ...content) => h("div", { class: "fields" }, ...content);
const top = (/** @type {Form} */ form, /** @type {Tree} */ pipeline, /** @type {string} */ key) => field(form, slotOf(form, pipeline, "", form.root, key));

/** @param {Form} form @param {Tree} pipeline @returns {Slot[]} */
function sources(form, pipeline) {
  const common = { schema: definition(form, "Source"), required: true };
  if (!pipeline.sources) return [{ owner: pipeline, key: "source", path: "source", ...common }];
  return Object.keys(pipeline.sources).map((key) => ({ owner: pipeline.sources, key, path: `sources.${key}`, ...common }));
}

/** @type {Step} */
function source(form, pipeline) {
  const card = (/** @type {Slot} */ slot) => {
    const picker = labelled({ ...slot, key: "type" }, typePicker(form, slot), "");
    const variant = variants(slot.schema).get(slot.owner[slot.key].type) ?? {};
    const common = ["account", "container", "bucket", "region", "path", "endpoint", "containers"];
    const remove = () => {
      assign(slot, "");
      form.redraw();
    };
    return panel(
      pipeline.sources && h("div", { class: "bar" }, h("h2", {}, slot.key), Object.keys(pipeline.sources).length > 1 && button("Remove", remove, { class: "small push" })),
      grid(picker, fieldsOf(form, slot.owner[slot.key], slot.path, variant, common, SIGN_IN)),
    );
  };
  const name = h("input", { "aria-label": "Name of another source", placeholder: "Name of another source" });
  const add = () => {
    if (!name.value) return name.focus();
    pipeline.sources = { [name.value]: { type: "azure" }, ...(pipeline.sources ?? { main: pipeline.source }) };
    delete pipeline.source;
    form.redraw();
  };
  return [panel(grid(top(form, pipeline, "name"))), sources(form, pipeline).map(card), h("div", { class: "bar" }, name, button("Add source", add))];
}

/** @type {Step} */
const signIn = (form, pipeline) =>
  sources(form, pipeline).map(({ owner, key, path, schema }) => {
    const variant = variants(schema).get(owner[key].type) ?? {};
    const others = Object.keys(variant.properties ?? {}).filter((it) => !SIGN_IN.includes(it));
    const fields = variant.properties?.auth && grid(fieldsOf(form, owner[key], path, variant, ["auth", "ssh"], others));
    return panel(pipeline.sources && h("h2", {}, key), fields ?? empty("A local folder needs no sign-in", "Go on to the Destination."));
  });

/** @type {Step} */
const destination = (form, pipeline) => {
  const settings = (pipeline.destination ??= {});
  // A Delta Destination signs in as the sources of its own cloud do, and the form has one list of methods for a key.
  const auth = { $ref: `#/$defs/${isOnS3(settings) ? "S3Auth" : "AzureAuth"}` };
  const root = { ...form.root, $defs: { ...form.root.$defs, LakeAuth: auth } };
  const before = isOnS3(settings);
  const element = panel(grid(fieldsOf({ ...form, root }, settings, "destination", definition(form, "Destination"), ["url"])));
  element.addEventListener("change", () => {
    if (settings.storage && isOnS3(settings) !== before) form.redraw();
  });
  return element;
};

/** A URL that is a reference names no cloud, so the keys under `storage` have to tell. @param {Tree} settings */
function isOnS3({ url = "", storage = {} }) {
  if (/^delta:(az|s3):/.test(url)) return url.startsWith("delta:s3:");
  return Boolean(storage.type === "s3" || storage.region || storage.auth?.access_key_id || /^(assume_role|environment|profile|instance_profile)$/.test(storage.auth?.type));
}

/** A list of maps, each on a card. @param {Form} form @param {Tree[]} items @param {string} key @param {string} noun
 * @param {Tree} fresh @param {(item: Tree, path: string, index: number) => import("./dom.js").Content[]} draw */
function cards(form, items, key, noun, fresh, draw) {
  const change = (/** @type {() => unknown} */ edit) => () => {
    edit();
    form.redraw();
  };
  const card = (/** @type {Tree} */ item, /** @type {number} */ index) => {
    const move = (/** @type {string} */ text, /** @type {number} */ to) =>
      items.length > 1 && button(text, change(() => items.splice(to, 0, ...items.splice(index, 1))), { id: `${key} ${text} ${index}`, class: "small", disabled: !(to in items) });
    const remove = button("Remove", change(() => items.splice(index, 1)), { class: "small" });
    const bar = h("div", { class: "bar" }, h("h2", {}, `${noun} ${index + 1}`), h("span", { class: "push" }), move("Up", index - 1), move("Down", index + 1), remove);
    return h("section", { class: "panel", "data-path": `${key}[${index}]` }, bar, grid(...draw(item, `${key}[${index}]`, index)));
  };
  const add = button(`Add ${noun.toLowerCase()}`, change(() => items.push({ ...fresh })), { id: `${key} add` });
  return h("div", { "data-path": key }, items.map(card), h("div", { class: "bar" }, add));
}

/** @type {Step} */
const rules = (form, pipeline) => [
  h("p", { class: "quiet" }, "The first rule that matches a file takes it."),
  cards(form, (pipeline.rules ??= []), "rules", "Rule", {}, (rule, path) => {
    const common = ["folder", "path", "format", "mapping", ...(rule.mapping === "pattern" ? ["pattern"] : []), "table", "schema", "nested"];
    return fieldsOf(form, rule, path, definition(form, "Rule"), common);
  }),
];

/** @type {Step} */
const updates = (form, pipeline) => [
  panel(grid(fieldsOf(form, pipeline, "", form.root, ["updated_files", "deleted_files", "compression", "interval"], ["name", "source", "sources", "destination", "rules", "triggers"]))),
  h("p", { class: "quiet" }, "A trigger loads a file as it lands, without waiting for the next scan."),
  cards(form, (pipeline.triggers ??= []), "triggers", "Trigger", { type: "event_grid" }, (trigger, path, index) => {
    const slot = { owner: pipeline.triggers, key: String(index), path, schema: definition(form, "Trigger"), required: true };
    const variant = variants(slot.schema).get(trigger.type) ?? {};
    return [labelled({ ...slot, key: "type" }, typePicker(form, slot), variant.description), fieldsOf(form, trigger, path, variant)];
  }),
];

/** @type {[string, Step][]} */
export const STEPS = [["Source", source], ["Sign-in", signIn], ["Destination", destination], ["Rules", rules], ["Updates", updates]];
