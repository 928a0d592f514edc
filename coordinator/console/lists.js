// The list of pipelines, and the list of nodes.

import { call, pipelinePath } from "./api.js";
import { h } from "./dom.js";
import { count, counted } from "./format.js";
import { badge, empty, live, NO_LOAD_SEEN, panel, prose, table, time } from "./widgets.js";

/** @typedef {import("./widgets.js").Visit} Visit */

/** @param {Visit} visit */
export function pipelinesPage({ signal, mayAct }) {
  const create = () => mayAct && h("a", { class: "button primary push", href: "#/new" }, "New pipeline");
  // Each pipeline's counts load apart, so that a Destination which is down does not hold up the list.
  /** @type {Map<string, HTMLElement>} */
  const fileCounts = new Map();
  const files = (/** @type {string} */ name) => {
    const load = () => call("GET", pipelinePath(name, "counts")).catch(() => null);
    const element = fileCounts.get(name) ?? live(signal, load, (counts) => countsOf(name, counts));
    fileCounts.set(name, element);
    return element;
  };
  const row = (/** @type {import("./api.js").Pipeline} */ it) => [
    h("a", { id: `pipeline-${it.name}`, href: `#/${pipelinePath(it.name)}` }, it.name),
    [badge(it.health), it.faults[0] && h("p", { class: "hint" }, prose(it.faults[0].cause))],
    files(it.name),
    count(it.backlog),
    time(it.scanned_at),
    time(it.loaded_at, NO_LOAD_SEEN),
  ];
  const draw = (/** @type {import("./api.js").Pipeline[]} */ pipelines) =>
    pipelines.length
      ? table(["Pipeline", "Health", "Files", "#Backlog", "Last scan", "Last load"], pipelines.map(row))
      : empty("No pipelines yet", "A pipeline keeps tables in step with the files of a container. Create one here, or use `blobsluice apply`.", create());
  return [h("div", { class: "bar" }, h("h1", {}, "Pipelines"), create()), panel(live(signal, () => call("GET", "pipelines"), draw))];
}

/** @param {string} name @param {Record<string, number> | null} counts */
function countsOf(name, counts) {
  if (!counts) return h("span", { class: "quiet" }, "unknown");
  const stuck = (/** @type {string} */ state) =>
    h("a", { class: "state bad", href: `#/${pipelinePath(name, "files", { state })}` }, `${count(counts[state] ?? 0)} ${state}`);
  return [`${count(counts.loaded ?? 0)} loaded `, ["failed", "held"].filter((state) => counts[state]).map(stuck)];
}

/** @param {Visit} visit */
export function nodesPage({ signal }) {
  const row = (/** @type {import("./api.js").ClusterNode} */ node) => {
    const namesOf = (/** @type {string} */ pipeline) => [
      ...(node.shards[pipeline] ?? []).map(({ source, container }) => [source, container].filter(Boolean).join("/") || "the source's only container, bucket or folder"),
      ...(node.prefixes[pipeline] ?? []).map((prefix) => `${prefix}…`),
    ];
    const shares = Object.keys(node.shards).filter((pipeline) => namesOf(pipeline).length).map((pipeline) => {
      const names = namesOf(pipeline);
      const title = h("summary", { id: `${node.url} ${pipeline}` }, `${pipeline}: ${counted(names.length, "shard")}`);
      return h("details", {}, title, h("pre", {}, names.join("\n")));
    });
    return [h("code", {}, node.url), node.roles.join(", "), count(node.loads), shares.length ? shares : h("span", { class: "quiet" }, "none")];
  };
  const draw = (/** @type {import("./api.js").ClusterNode[]} */ nodes) =>
    nodes.length
      ? table(["Node", "Roles", "#Loads under way", "Shards"], nodes.map(row))
      : empty("No node has joined", "Start a `scanner`, a `decoder` and a `loader`, each with `--coordinator`.");
  return [h("div", { class: "bar" }, h("h1", {}, "Nodes")), panel(live(signal, () => call("GET", "nodes"), draw))];
}
