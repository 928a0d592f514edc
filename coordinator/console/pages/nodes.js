// The nodes, and the roles that none has.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, counted } from "../format.js";
import { live } from "../live.js";
import { faultNote, panel, table } from "../widgets.js";

/** @typedef {import("../api.js").ClusterNode} ClusterNode */

const WITHOUT = { scanner: "no file is found", decoder: "no file is read", loader: "no row is written" };

/** A fault for each role that no node has. @param {ClusterNode[]} nodes @returns {import("../api.js").Fault[]} */
export const missingRoles = (nodes) =>
  Object.entries(WITHOUT)
    .filter(([role]) => !nodes.some((node) => node.roles.includes(role)))
    .map(([role, effect]) => ({ cause: `no node is a ${role}, so ${effect}`, remedy: `start one with \`blobsluice ${role} --coordinator URL\`` }));

/** Only `run` has several roles, and it is its own coordinator. @param {ClusterNode} node */
export const isAllInOne = (node) => node.roles.length > 1;

/** @param {ClusterNode} node */
function row(node) {
  const namesOf = (/** @type {string} */ pipeline) => [
    ...(node.shards[pipeline] ?? []).map(({ source, container }) => [source, container].filter(Boolean).join("/") || "the source's only container, bucket or folder"),
    ...(node.prefixes[pipeline] ?? []).map((prefix) => `${prefix}…`),
  ];
  const shares = Object.keys(node.shards).filter((pipeline) => namesOf(pipeline).length).map((pipeline) => {
    const names = namesOf(pipeline);
    const title = h("summary", { id: `${node.url} ${pipeline}` }, `${pipeline}: ${counted(names.length, "shard")}`);
    return h("details", {}, title, h("pre", {}, names.join("\n")));
  });
  const roles = isAllInOne(node) ? ["coordinator", ...node.roles] : node.roles;
  return [h("code", { class: "wrap" }, node.url), roles.join(", "), node.roles.includes("loader") && count(node.loads), shares];
}

/** @param {[ClusterNode[], string[]]} cluster */
function draw([nodes, sharing]) {
  const coordinators = sharing.length || nodes.some(isAllInOne) ? sharing : [location.origin];
  const others = coordinators.map((url) => ({ url, roles: ["coordinator"], loads: 0, shards: {}, prefixes: {} }));
  return [missingRoles(nodes).map((fault) => faultNote(fault)), table(["Node", "Roles", "#Loads under way", "Shards"], [...others, ...nodes].map(row))];
}

/** @param {import("../widgets.js").Visit} visit */
export function nodesPage({ signal }) {
  const load = (/** @type {AbortSignal} */ wanted) => Promise.all([get("nodes", wanted), get("coordinators", wanted)]);
  return [h("div", { class: "bar" }, h("h1", {}, "Nodes")), panel(live(signal, load, draw))];
}
