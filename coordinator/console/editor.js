// Creates or edits a pipeline, a step at a time.

import { call, faultOf, pipelinePath } from "./api.js";
import { download, fill, h, redraw } from "./dom.js";
import { assign } from "./fields.js";
import { capitalised } from "./format.js";
import { pickFolder, publicKey } from "./lookups.js";
import { checkReport } from "./preview.js";
import { STEPS } from "./steps.js";
import { ask, button, empty, faultNote, panel, prose } from "./widgets.js";

/** @typedef {import("./api.js").Fault} Fault */

const TITLES = [...STEPS.map(([title]) => title), "Test and save"];
const LAST = STEPS.length;

/** The field for a key, or for the nearest key above it. @param {Element} form @param {string} key */
function fieldFor(form, key) {
  const fields = /** @type {HTMLElement[]} */ ([...form.querySelectorAll("[data-path]")]);
  return fields.findLast(({ dataset: { path } }) => key === path || key.startsWith(`${path}.`) || key.startsWith(`${path}[`));
}

/** @param {string} [name] The pipeline to edit. Without it, the form makes a new one. */
export async function editorPage(name) {
  const read = (/** @type {string} */ text) => call("POST", "drafts/read", { text });
  // It is read before the file, so that an edit between the two makes saving fail and is not undone.
  const generation = name ? (await call("GET", pipelinePath(name))).generation : undefined;
  /** @type {import("./api.js").Draft} */
  const draft = { edits: name, generation, pipeline: name ? await read(await call("GET", pipelinePath(name, "file"))) : { source: { type: "azure" }, rules: [{}] } };
  const [body, report, problem] = [h("div"), h("div"), h("div", { role: "alert" })];
  let step = 0;

  /** @type {import("./fields.js").Form} */
  const form = {
    root: await call("GET", "pipeline.schema.json"),
    redraw: () => draw(),
    beside: (slot) => {
      const browse = async () => {
        const folder = await pickFolder(draft, slot.owner.folder ?? "");
        if (folder !== null) assign(slot, folder);
        draw();
      };
      if (slot.key === "folder") return button("Browse", browse, { id: `${slot.path} browse` });
      return slot.key === "ssh" && publicKey(draft, slot, draw);
    },
  };

  const stepOf = (/** @type {Element} */ field) => Number(field.closest("[data-step]")?.getAttribute("data-step"));

  /** Shows a mistake beside its field, unless that lies past the step `upTo`. Returns whether it was shown.
   * @param {Fault} fault @param {number} upTo */
  function showMistake(fault, upTo) {
    const found = fieldFor(body, fault.key ?? "");
    if (found ? stepOf(found) > upTo : upTo < LAST) return false;
    step = found ? stepOf(found) : step;
    draw();
    const field = fieldFor(body, fault.key ?? "");
    if (!field) fill(problem, faultNote(fault));
    field?.append(h("p", { id: "mistake", class: "mistake", role: "alert" }, prose(capitalised([fault.cause, fault.remedy].filter(Boolean).join("; ")))));
    field?.closest("details")?.setAttribute("open", "");
    const control = /** @type {HTMLElement | null | undefined} */ (field?.querySelector("input, select, textarea"));
    control?.setAttribute("aria-invalid", "true");
    control?.setAttribute("aria-describedby", "mistake");
    control?.focus();
    return true;
  }

  /** Sends the draft, and gives the answer, or null if a mistake was shown. @param {string} action @param {number} [upTo] */
  async function send(action, upTo = LAST) {
    const blank = body.querySelector("input:invalid");
    if (blank) return showMistake({ key: blank.id, cause: "this needs a value" }, upTo) ? null : true;
    return call("POST", `drafts/${action}`, draft).catch((error) => (showMistake(faultOf(error), upTo) ? null : true));
  }

  /** @param {number} next */
  async function go(next) {
    if (next > step && !(await send("file", next - 1))) return;
    step = next;
    draw();
    if (step === LAST) await test();
    else /** @type {HTMLElement | null} */ (body.querySelector(`[data-step="${step}"] :is(input, select)`))?.focus();
  }

  async function test() {
    fill(report, panel(empty("Testing…", "Listing the files, and reading the first few that each rule takes. Nothing is written.")));
    const check = await send("check");
    fill(report, check && checkReport(check));
  }

  async function save() {
    if (await send("apply")) location.hash = `#/${pipelinePath(draft.pipeline.name)}`;
  }

  async function saveFile() {
    const text = await send("file");
    if (text) download(`${draft.pipeline.name}.yaml`, text);
  }

  /** @param {string} [text] @param {Fault & {position?: number[]}} [fault] @returns {Promise<void>} */
  async function paste(text = "", fault) {
    const area = h("textarea", { name: "text", rows: 16, required: true, "aria-label": "Pipeline file", spellcheck: "false" }, text);
    const answers = await ask("Paste a pipeline file", [area, fault && faultNote({ ...fault, line: fault.position?.[0] })], "Fill the form");
    if (!answers) return;
    try {
      Object.assign(draft, { pipeline: await read(area.value), pasted: area.value });
      step = 0;
      draw();
    } catch (error) {
      await paste(area.value, faultOf(error));
    }
  }

  function draw() {
    const tab = (/** @type {string} */ title, /** @type {number} */ index) =>
      button(`${index + 1}. ${title}`, () => go(index), { id: `step ${index}`, "aria-current": index === step && "step" });
    const onward = step < LAST
      ? h("button", { id: "next", class: "primary" }, "Next")
      : [button("Download", saveFile, { id: "download" }), button("Test again", test, { id: "test" }), button(name ? "Save" : "Save and start", save, { id: "save", class: "primary" })];
    fill(problem);
    redraw(body, [
      h("nav", { "aria-label": "Steps" }, TITLES.map(tab)),
      STEPS.map(([, make], index) => h("div", { "data-step": index, hidden: index !== step }, make(form, draft.pipeline))),
      step === LAST && report,
      problem,
      h("div", { class: "bar" }, step > 0 && button("Back", () => go(step - 1), { id: "back" }), h("span", { class: "push" }), onward),
    ]);
    // A pipeline cannot be renamed, since the ledger knows it by its name.
    body.querySelector("#name")?.toggleAttribute("readonly", Boolean(name));
  }

  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (step < LAST) go(step + 1);
  };
  draw();
  return [
    h("div", { class: "bar" }, h("h1", {}, name ? `Edit ${name}` : "New pipeline"), button("Paste a pipeline file", () => paste(), { id: "paste", class: "push" })),
    h("form", { novalidate: true, onsubmit }, body),
  ];
}
