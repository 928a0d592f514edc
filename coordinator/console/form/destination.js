// The step for where the rows go.

import { call, faultOf } from "../api.js";
import { h } from "../dom.js";
import { button, note, panel, select } from "../widgets.js";
import { partOf } from "./draft.js";
import { fieldsOf } from "./fields.js";
import { definition } from "./schema.js";
import { secretHint, standsForSecret } from "./secrets.js";
import { assign, grid, hint, slotOf } from "./slots.js";
import { publicKey } from "./ssh.js";
import { joinUrl, splitUrl, withoutPassword } from "./urls.js";

/** @typedef {import("./slots.js").Form} Form */
/** @typedef {import("./slots.js").Slot} Slot */
/** @typedef {import("./draft.js").Tree} Tree */
/** @typedef {{name: string, pattern: RegExp, example: string, about: string, common?: string[]}} Kind */

const DELTA_KEYS = ["storage", "ledger", "deletion_vectors", "timestamp_ntz", "retention"];
/** The keys of `storage` that only the other cloud has. @type {Record<string, string[]>} */
const FOREIGN_KEYS = { azure: ["region", "requester_pays"], s3: ["account", "authority_host", "ssh"] };

/** The first whose pattern fits a URL is its kind. @type {Record<string, Kind>} */
const KINDS = {
  postgres: { name: "PostgreSQL", pattern: /^postgres(ql)?:/, example: "postgres://loader@db.example.com/warehouse", about: "Add `?sslmode=verify-full` to check the server." },
  mysql: { name: "MySQL or MariaDB", pattern: /^(mysql|mariadb):/, example: "mysql://loader@db.example.com/warehouse", about: "Add `?ssl-mode=VERIFY_IDENTITY` to check the server." },
  sqlite: { name: "SQLite", pattern: /^sqlite:/, example: "sqlite:warehouse.db", about: "Left empty, it is `NAME.db` in the node's data folder." },
  azure: { name: "Delta Lake in Azure or OneLake", pattern: /^delta:az:/, example: "delta:az://lake/Tables", about: "The container, and a path in it.", common: ["storage"] },
  s3: { name: "Delta Lake in S3", pattern: /^delta:s3:/, example: "delta:s3://lake/tables", about: "The bucket, and a path in it.", common: ["storage"] },
  folder: { name: "Delta Lake in a folder", pattern: /^delta:/, example: "delta:lake", about: "A folder of the node's." },
  variable: { name: "As a variable says", pattern: /^\$\{/, example: "${BLOBSLUICE_VAR_URL}", about: "The node looks the URL up." },
};

/** What each kind's keys held when another kind was chosen. @type {WeakMap<import("./draft.js").Work, Record<string, Tree>>} */
const setAside = new WeakMap();

/** The URL, or for a secret what may be shown of it. @param {Form} form @param {string} [url] */
const shown = ({ work }, url = "") => work.pasted[url] ?? work.stored[url] ?? url;

const kindOfUrl = (/** @type {string} */ url) => Object.keys(KINDS).find((kind) => KINDS[kind]?.pattern.test(url));

/** A field for a URL in the clear, and one for its password. @param {Form} form @param {Slot} slot @param {string} label @param {Kind} kind */
function connection(form, slot, label, kind) {
  const { owner, key, path } = slot;
  const value = String(owner[key] ?? "");
  const frame = (/** @type {import("../dom.js").Content} */ control, /** @type {string} */ about) =>
    h("div", { class: "field double", "data-path": path }, h("label", { for: path }, label), control, hint(about));
  if (standsForSecret(form.work, value)) {
    const change = () => {
      assign(slot, withoutPassword(shown(form, value)));
      form.redraw();
      document.getElementById(path)?.focus();
    };
    const bar = h("div", { class: "bar" }, h("output", { id: path, class: "mono wrap" }, shown(form, value)), button("Change", change, { id: `${path} change` }));
    return frame(bar, "Its password, if it has one, is kept. After a change, type that again.");
  }
  const store = () => {
    const typed = splitUrl(address.value.trim());
    assign(slot, joinUrl(typed.address, typed.password || password.value));
    form.work.lost = form.work.lost.filter((lost) => lost !== path || !password.value);
  };
  const movePassword = () => {
    const typed = splitUrl(address.value.trim());
    if (typed.password) [address.value, password.value] = [typed.address, typed.password];
  };
  const parts = splitUrl(value);
  /** @type {HTMLInputElement} */
  const address = h("input", { id: path, value: parts.address, required: slot.required, placeholder: `e.g. ${kind.example}`, "data-example": kind.example, spellcheck: "false", autocomplete: "off", oninput: store, onchange: movePassword });
  /** @type {HTMLInputElement} */
  const password = h("input", { id: `${path} password`, type: "password", autocomplete: "new-password", oninput: store });
  password.value = parts.password;
  const about = secretHint(form, path, parts.password) ?? "As it is: characters such as `@` and `#` need no escaping.";
  return [
    frame(address, (kind === KINDS.variable && secretHint(form, path, value)) || kind.about),
    /^\w+:\/\/\w+@/.test(kind.example) && h("div", { class: "field", "data-part-of": path }, h("label", { for: password.id }, "Password"), password, hint(about)),
  ];
}

/** The schema of the keys that this kind has. @param {Form} form @param {string} kind */
function schemaFor({ root }, kind) {
  const storage = definition(root, "LakeStorage");
  const properties = Object.fromEntries(Object.entries(storage.properties ?? {}).filter(([key]) => !FOREIGN_KEYS[kind]?.includes(key)));
  // A Delta Destination signs in as the sources of its own cloud do.
  return { ...root, $defs: { ...root.$defs, LakeStorage: { ...storage, properties }, LakeAuth: { $ref: `#/$defs/${kind === "s3" ? "S3Auth" : "AzureAuth"}` } } };
}

/** A URL that is a reference names no cloud, so the keys under `storage` have to tell. @param {Tree} settings */
const seemsOnS3 = ({ storage = {} }) =>
  Boolean(storage.type === "s3" || storage.region || storage.auth?.access_key_id || /^(assume_role|environment|profile|instance_profile)$/.test(storage.auth?.type));

/** @param {Form} form */
export function destinationStep(form) {
  const { work } = form;
  const { pipeline } = work.draft;
  const settings = (pipeline.destination ??= {});
  // An emptied field keeps its kind, and so needs a value. Only SQLite has a default.
  const kindName = (work.destinationKind = kindOfUrl(shown(form, settings.url)) ?? work.destinationKind ?? "sqlite");
  const kind = /** @type {Kind} */ (KINDS[kindName]);
  const choose = (/** @type {string} */ chosen) => {
    const aside = { ...setAside.get(work), [kindName]: settings };
    setAside.set(work, aside);
    work.destinationKind = chosen;
    pipeline.destination = aside[chosen] ?? (chosen in FOREIGN_KEYS ? { storage: {} } : {});
    form.redraw();
  };
  const menu = select("destination kind", Object.entries(KINDS).map(([value, { name }]) => [value, name]), kindName, choose);
  const cloud = kindName in FOREIGN_KEYS ? kindName : seemsOnS3(settings) ? "s3" : "azure";
  const inner = { ...form, root: schemaFor(form, cloud), beside: (/** @type {Slot} */ slot) => slot.key === "ssh" && publicKey(form, slot) };
  const schema = definition(inner.root, "Destination");
  const slot = (/** @type {string} */ key) => slotOf(inner, settings, "destination", schema, key);
  const mayBeDelta = kind.example.startsWith("delta:") || kindName === "variable";
  const omitted = ["url", "ledger", ...(mayBeDelta ? [] : DELTA_KEYS.filter((key) => !(key in settings)))];
  const ledger = { .../** @type {Kind} */ (KINDS.postgres), about: "The database of the ledger and the rejects. Left empty, it is SQLite. A cluster needs PostgreSQL." };
  const before = shown(form, work.base.destination?.url) || "its SQLite database";
  const moved = note("warn", "The pipeline now writes to ", h("code", {}, before), ". If you change that, the rows there stay, and every file is loaded into the new place.");
  const showMove = () => (moved.hidden = !work.draft.edits || withoutPassword(shown(form, settings.url)) === withoutPassword(shown(form, work.base.destination?.url)));
  const element = panel(
    grid(
      h("div", { class: "field" }, h("label", { for: menu.id }, "Type"), menu),
      connection(form, { ...slot("url"), required: kindName !== "sqlite" }, "URL", kind),
      (mayBeDelta || "ledger" in settings) && h("div", { class: "fields wide" }, connection(form, slot("ledger"), "Ledger", ledger)),
      fieldsOf(inner, settings, "destination", schema, kind.common ?? [], omitted)),
    moved);
  element.dataset.path = "destination";
  element.addEventListener("input", showMove);
  showMove();
  return element;
}

/** Connects to the Destination, and gives the fault. @param {Form} form @param {import("../api.js").Limits} limits */
export const tryDestination = ({ work: { draft } }, limits) =>
  call("POST", "drafts/destination", partOf(draft, ["name", "source", "sources", "destination"]), limits)
    .then(() => [], (error) => [{ key: "destination.url", ...faultOf(error) }]);
