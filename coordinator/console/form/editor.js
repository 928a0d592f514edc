// Creates or edits a pipeline, a step at a time.

import { parameter, setParameters } from "../address.js";
import { call, faultOf, get, pipelineLink, pipelinePath } from "../api.js";
import { ask } from "../dialog.js";
import { download, fill, h, redraw } from "../dom.js";
import { button, faultNote, note } from "../widgets.js";
import { dropWork, isChanged, keepWork, newWork, partOf, savedWork, unsavedWork } from "./draft.js";
import { blanks, fieldFor, markFields, unmarkField } from "./mistakes.js";
import { pasteFile } from "./paste.js";
import { checkReport } from "./preview.js";
import { fileNote, saveWork } from "./saving.js";
import { secretKeys } from "./schema.js";
import { keysBefore, LAST, STEPS, stepOf } from "./steps.js";
import { hasFailed, tryOut } from "./trial.js";

/** @typedef {import("../api.js").Fault} Fault */
/** @typedef {import("./draft.js").Work} Work */

/** Where the clients of the storage and the database have yet to give up, the user should not wait longer. */
const CONNECTING_SECONDS = 30;

const stepInAddress = () => Math.max(0, STEPS.findIndex(({ name }) => name === parameter("step")));

class Editor {
  /** They stay at their fields until those are changed. @type {Fault[]} */
  mistakes = [];
  /** @type {"running" | "passed" | "failed"} */
  testState = "running";
  /** The one request that the user is waiting for. A newer one ends it, so an old answer never shows. */
  pending = new AbortController();
  /** Whether Next has met a fault in connecting, which the user may know to be harmless. */
  mayGoOn = false;
  body = h("div");
  report = h("div", { class: "report" });
  status = h("div", { role: "status" });

  /** @param {Work} work @param {import("./schema.js").Schema} root @param {AbortSignal} signal */
  constructor(work, root, signal) {
    this.secretKeys = new Set(secretKeys(root));
    /** @type {import("./slots.js").Form} */
    this.form = { root, work, signal, redraw: () => this.reshape() };
    this.body.addEventListener("input", ({ target }) => {
      this.mistakes = unmarkField(this.body, /** @type {Element} */ (target), this.mistakes);
      this.newRequest();
      this.keep();
    });
    this.body.addEventListener("change", () => this.keep());
    addEventListener("query", () => this.enterStep(), { signal });
  }

  get draft() {
    return this.form.work.draft;
  }

  keep() {
    if (!this.form.signal.aborted) keepWork(this.form.work, this.secretKeys);
  }

  newRequest() {
    this.pending.abort();
    this.pending = new AbortController();
    fill(this.status);
    return AbortSignal.any([this.form.signal, this.pending.signal]);
  }

  /** After a change to which fields there are, an old mistake's path may name another field. */
  reshape() {
    this.mistakes = this.mistakes.filter(({ key }) => stepOf(key) !== stepInAddress());
    this.draw();
  }

  /** @param {number} index @param {boolean} [isStep] */
  turnTo(index, isStep = true) {
    setParameters({ step: STEPS[index]?.name ?? "", key: "" }, { isStep });
  }

  enterStep() {
    this.newRequest();
    this.mayGoOn = false;
    if (stepInAddress() === LAST) {
      fill(this.report);
      this.test();
    }
    const wrong = this.draw();
    const first = this.body.querySelector(".step :is(input:not([readonly]), select)") ?? this.body.querySelector("[aria-current]");
    (wrong ?? /** @type {HTMLElement | null} */ (first))?.focus();
  }

  /** Shows mistakes on the step of the first. @param {Fault[]} faults */
  show(faults) {
    const step = stepOf(faults[0]?.key);
    if (step < 0) return fill(this.status, faults.map((fault) => faultNote(fault)));
    this.mistakes = [];
    if (step !== stepInAddress()) this.turnTo(step);
    // The server names the map that lacks a key, and the form knows the field.
    const empty = blanks(this.body);
    this.mistakes = empty.length ? empty : faults;
    this.draw()?.focus();
  }

  /** Going forward checks the steps that are left behind. @param {number} next @param {boolean} [connects] */
  async go(next, connects = false) {
    const step = stepInAddress();
    if (next <= step) return this.turnTo(next);
    const signal = this.newRequest();
    const draft = next === LAST ? this.draft : partOf(this.draft, keysBefore(next));
    let faults = blanks(this.body);
    if (!faults.length) faults = await call("POST", "drafts/file", draft, { signal }).then(() => [], (error) => [faultOf(error)]);
    const attempt = connects && !faults.length && STEPS[step]?.attempt;
    if (attempt && !signal.aborted) {
      fill(this.status, note("busy", "Connecting…"));
      faults = await attempt(this.form, { signal, seconds: CONNECTING_SECONDS });
    }
    if (signal.aborted) return;
    fill(this.status);
    this.mayGoOn = Boolean(attempt);
    if (faults.length) return this.show(faults);
    if (attempt) this.mistakes = this.mistakes.filter(({ key }) => stepOf(key) !== step);
    this.turnTo(next);
  }

  async test() {
    const signal = this.newRequest();
    this.testState = "running";
    // The old report stays in view, so that the page does not jump, but its buttons are for rules that have changed.
    const focused = document.activeElement?.id;
    this.report.inert = true;
    this.draw();
    fill(this.status, note("busy", "Testing… It lists the files, and reads the first few that each rule takes. Nothing is written."));
    const outcome = await tryOut(this.draft, signal).catch(faultOf);
    if (signal.aborted) return;
    const goToField = (/** @type {Fault} */ fault) => this.show([fault]);
    const hasReport = "check" in outcome;
    fill(this.status);
    this.report.inert = false;
    this.testState = hasReport && !hasFailed(outcome.check) ? "passed" : "failed";
    this.mistakes = hasReport ? outcome.check.errors : [outcome];
    if (hasReport) redraw(this.report, checkReport(this.form, outcome, () => this.test(), goToField));
    else fill(this.report, faultNote(outcome, stepOf(outcome.key) >= 0 && button(`Go to ${STEPS[stepOf(outcome.key)]?.title}`, () => goToField(outcome), { class: "small" })));
    this.draw();
    if (document.activeElement === document.body) (document.getElementById(focused ?? "") ?? document.getElementById("test"))?.focus({ preventScroll: true });
  }

  async save() {
    const doubt = this.testState === "failed" ? "The test failed, so the pipeline may load nothing until that is mended." : "The test has not ended.";
    if (this.testState !== "passed" && !(await ask("Save anyway?", h("p", {}, doubt), "Save anyway"))) return;
    const outcome = await saveWork(this.form.work).catch((error) => this.show([faultOf(error)]));
    if (outcome !== true) return outcome && this.replaceWork(outcome, LAST);
    dropWork(this.draft.edits ?? "");
    if (this.form.signal.aborted) return;
    this.pending.abort();
    location.hash = pipelineLink(this.draft.pipeline.name);
  }

  async download() {
    const text = await call("POST", "drafts/file", this.draft).catch((error) => this.show([faultOf(error)]));
    if (text) download(`${this.draft.pipeline.name}.yaml`, text);
  }

  /** @param {Work} work @param {number} step */
  replaceWork(work, step) {
    if (work.draft.edits !== this.draft.edits) {
      keepWork(work, this.secretKeys);
      location.hash = "#/new";
      return;
    }
    [this.form.work, this.mistakes] = [work, []];
    if (!this.form.signal.aborted) this.turnTo(step, false);
  }

  /** Gives the first control that has a mistake. */
  draw() {
    const step = stepInAddress();
    const tab = (/** @type {import("./steps.js").Step} */ { title }, /** @type {number} */ index) => {
      const hasMistake = index !== step && this.mistakes.some(({ key }) => stepOf(key) === index);
      return button(`${index + 1}. ${title}`, () => this.go(index), { id: `step ${index}`, class: hasMistake && "wrong", title: hasMistake && "This step has a mistake", "aria-current": index === step && "step" });
    };
    const hasPassed = this.testState === "passed";
    const saving = !hasPassed ? "Save anyway" : this.draft.edits ? "Save" : "Save and start";
    const onward = step < LAST
      ? [this.mayGoOn && button("Go on anyway", () => this.turnTo(step + 1), { id: "anyway" }), h("button", { id: "next", class: "primary" }, "Next")]
      : [
        button("Download", () => this.download(), { id: "download" }),
        button(saving, () => this.save(), { id: "save", class: hasPassed && "primary" }),
        button("Test again", () => void this.test(), { id: "test", class: this.testState === "failed" && "primary" }),
      ];
    const fields = h("div", { class: "step" }, STEPS[step]?.draw?.(this.form));
    const wrong = markFields(fields, this.mistakes);
    redraw(this.body, [
      h("nav", { "aria-label": "Steps" }, STEPS.map(tab)),
      step < LAST ? [fields, this.status] : [this.status, this.report],
      h("div", { class: "bar" }, step > 0 && button("Back", () => this.go(step - 1), { id: "back" }), h("span", { class: "push" }), onward),
    ]);
    this.keep();
    return wrong;
  }

  /** Opens the step that the address names, or the field. */
  start() {
    const key = parameter("key");
    if (stepOf(key) < 0) return this.enterStep();
    this.turnTo(stepOf(key), false);
    const field = fieldFor(this.body, key);
    field?.closest("details")?.setAttribute("open", "");
    field?.querySelector("input")?.focus();
  }
}

/** @param {string | undefined} name The pipeline to edit. Without it, the form makes a new one. @param {AbortSignal} signal */
export async function editorPage(name, signal) {
  const fresh = async () => (name ? savedWork(name, signal) : newWork());
  const unsaved = unsavedWork(name ?? "");
  // An edit of a pipeline that is gone could never be saved.
  if (name && unsaved) await get(pipelinePath(name), signal);
  const editor = new Editor(unsaved ?? (await fresh()), await get("pipeline.schema.json", signal), signal);
  const paste = async () => {
    const work = await pasteFile(editor.form.work);
    if (work) editor.replaceWork(work, 0);
  };
  const discard = async () => {
    if (isChanged(editor.form.work) && !(await ask("Discard your changes?", h("p", {}, "They are not saved anywhere else."), "Discard"))) return;
    editor.replaceWork(await fresh(), 0);
    resumed.remove();
  };
  const resumed = note("", "These are your unsaved changes. ", button("Discard them", discard, { id: "discard", class: "small" }));
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (stepInAddress() < LAST) editor.go(stepInAddress() + 1, true);
  };
  // Fields take the focus only once they are on the page.
  setTimeout(() => signal.aborted || editor.start());
  return [
    h("div", { class: "bar" }, h("h1", {}, name ? `Edit ${name}` : "New pipeline"), button("Paste a pipeline file", paste, { id: "paste", class: "push" })),
    unsaved && resumed,
    name && fileNote(name, signal),
    h("form", { novalidate: true, onsubmit }, editor.body),
  ];
}
