// The changes to rules that the preview offers. They touch no page.

/** @typedef {import("./draft.js").Tree} Tree */
/** @typedef {import("../api.js").Fix} Fix */

/** The keys that say how one sender writes its files, which may be wrong for another's. */
const DIALECT_KEYS = ["date_order", "decimal_separator", "encoding", "delimiter", "skip_top"];

/** A value as a pipeline file has it. @param {unknown} value @returns {string} */
export function spelled(value) {
  if (Array.isArray(value)) return `[${value.map(spelled).join(", ")}]`;
  if (typeof value === "object" && value) return `{${Object.entries(value).map(([key, inner]) => `${key}: ${spelled(inner)}`).join(", ")}}`;
  return typeof value === "string" && /^[a-z][\w./-]*$/i.test(value) ? value : JSON.stringify(value);
}

/** The column that a heading feeds. @param {string} name */
export const normalised = (name) => name.trim().toLowerCase().normalize().replace(/[^\p{L}\p{N}\p{M}]/gu, "_").replace(/^(?=\p{N})/u, "_");

/** @param {Tree} rule @param {string} name @returns {[string, Tree]} The name under `columns`, and its keys. */
export function declaration(rule, name) {
  /** @type {[string, Tree][]} */
  const all = Object.entries(rule.columns ?? {}).map(([key, it]) => [key, typeof it === "string" ? { type: it } : it]);
  const isIts = (/** @type {string} */ other) => normalised(other) === normalised(name);
  return all.find(([key]) => isIts(key)) ?? all.find(([, it]) => [it.from ?? []].flat().some(isIts)) ?? [normalised(name), {}];
}

/** Sets a column's keys, and removes those that are undefined. @param {Tree} rule @param {string} name @param {Tree} keys @param {string} [newName] */
export function declare(rule, name, keys, newName) {
  const [key, before] = declaration(rule, name);
  // Spellings belong to the type that they were declared with.
  const stale = "type" in keys && keys.type !== before.type ? { formats: undefined, strip: undefined } : {};
  const after = Object.entries({ ...before, ...stale, ...keys }).filter(([, value]) => value !== undefined);
  const others = Object.entries(rule.columns ?? {}).filter(([other]) => other !== key);
  const columns = after.length ? [...others, [newName ?? key, Object.fromEntries(after)]] : others;
  if (columns.length) rule.columns = Object.fromEntries(columns);
  else delete rule.columns;
}

/** Has the files' heading feed a column of another name. @param {Tree} rule @param {import("../api.js").Column} column @param {string} name */
export function renameColumn(rule, column, name) {
  const [key, { from = [] }] = declaration(rule, column.name);
  const known = [from].flat();
  const headings = (known.length ? known : [column.source]).filter((heading) => normalised(heading) !== normalised(name));
  declare(rule, key, { from: headings.length ? headings : undefined }, name);
  const follow = (/** @type {string} */ other) => (normalised(other) === column.name ? name : other);
  if (rule.key) rule.key = rule.key.map(follow);
  if (rule.order_by) rule.order_by = follow(rule.order_by);
}

/** The names of a rule's dropped columns. @param {Tree} rule */
export const droppedColumns = (rule) => Object.keys(rule.columns ?? {}).filter((name) => rule.columns[name].drop);

/** @param {Tree} rule @param {Fix} fix */
export function applyFix(rule, { column, keys }) {
  if (column) return declare(rule, column, keys);
  for (const [key, value] of Object.entries(keys)) {
    if (Array.isArray(value)) rule[key] = [...new Set([...(rule[key] ?? []), ...value])];
    else rule[key] = key === "skip_rows" && rule[key] ? `${rule[key]}|${value}` : value;
  }
}

/** @param {Fix} fix */
export const isOfDialect = ({ column, keys }) => !column && Object.keys(keys).some((key) => DIALECT_KEYS.includes(key));

/** Whether the rule has a setting that this fix would undo for its other files. @param {Tree} rule @param {Fix} fix */
export const contradicts = (rule, fix) => isOfDialect(fix) && Object.entries(fix.keys).some(([key, value]) => key in rule && rule[key] !== value);

/** Gives the files that match `glob` a copy of their rule, and returns it. The copy comes second, and takes what the
 * first now leaves out, so both keep their `path`, its captures and their table.
 * @param {Tree[]} rules @param {number} index @param {string} glob */
export function splitRule(rules, index, glob) {
  const rule = /** @type {Tree} */ (rules[index]);
  // Two rules share a table only if both name it.
  const hasOneTable = rule.mapping === "pattern" ? !rule.pattern?.includes("(") : (rule.mapping ?? "directory") === "directory";
  if (hasOneTable) rule.table ??= "{dir}_{type}";
  const copy = structuredClone(rule);
  rule.exclude = [...[rule.exclude ?? []].flat(), glob];
  rules.splice(index + 1, 0, copy);
  return copy;
}

/** A glob for the files that are named like this one, below the rule's folder.
 * @param {Tree} pipeline @param {Tree} rule @param {string} file As `__file` has it. @param {string[]} others The rule's other files. */
export function globLike(pipeline, rule, file, others) {
  const below = (/** @type {string} */ path) => {
    const parts = path.replace(/[^/]*!\/(?:.*\/)?(?=[^/]*\.)/, "").replace(/!\/.*/, "").split("/");
    const source = pipeline.sources ? pipeline.sources[parts.shift() ?? ""] : pipeline.source;
    const folders = String(rule.folder ?? "").split("/").filter(Boolean).length;
    return parts.slice(folders + (source?.containers ? 1 : 0)).join("/");
  };
  // Characters with a meaning in a glob become `*`, which matches them too.
  const exact = (/** @type {string} */ path) => below(path).replace(/[*?[\]{}\\]+/g, "*");
  const undated = (/** @type {string} */ path) => exact(path).replace(/[\d*]([\d*_-]*[\d*])?/g, "*");
  return others.some((other) => undated(other) === undated(file)) ? exact(file) : undated(file);
}
