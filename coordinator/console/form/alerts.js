// The step for who hears of failures and late files.

import { call, faultOf } from "../api.js";
import { fill, h } from "../dom.js";
import { button, faultNote, note } from "../widgets.js";
import { cards } from "./cards.js";
import { partOf } from "./draft.js";
import { fieldsOf } from "./fields.js";
import { definition } from "./schema.js";

const USUAL_EVENTS = ["failed", "recovered", "late", "stopped"];
const SECONDS = 40;

/** @param {import("./slots.js").Form} form @param {import("./draft.js").Tree} receiver @param {string} path */
function testMessage({ work: { draft }, signal }, receiver, path) {
  const outcome = h("div", { role: "status" });
  const send = async () => {
    fill(outcome, note("busy", "Sending…"));
    const own = partOf(draft, ["name", "source", "sources"]);
    own.pipeline.notify = [receiver];
    const faults = await call("POST", "drafts/notify", own, { signal, seconds: SECONDS }).catch((error) => [faultOf(error)]);
    fill(outcome, faults.length ? faults.map((/** @type {import("../api.js").Fault} */ fault) => faultNote(fault)) : note("good", "The receiver took the test message."));
  };
  return h("div", { class: "wide" }, button("Send a test message", send, { id: `${path} test` }), outcome);
}

/** @param {import("./slots.js").Form} form */
export function alertsStep(form) {
  const schema = definition(form.root, "Notify");
  const properties = { ...schema.properties, on: { ...schema.properties?.on, default: USUAL_EVENTS, description: "" } };
  return [
    h("p", { class: "quiet" }, "A receiver is a webhook, such as one of Slack or Teams. To hear of late files, also tick “Expect files regularly” in a rule."),
    cards(form, "notify", "Receiver", {}, (receiver, path) => [fieldsOf(form, receiver, path, { ...schema, properties }), testMessage(form, receiver, path)]),
  ];
}
