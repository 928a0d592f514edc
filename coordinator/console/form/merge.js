// Joins two edits of one pipeline.

/** @param {unknown} value @returns {value is Record<string, any>} */
const isMap = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** @param {any} one @param {any} other @returns {boolean} */
function isSame(one, other) {
  if (Array.isArray(one) && Array.isArray(other)) return one.length === other.length && one.every((item, index) => isSame(item, other[index]));
  if (isMap(one) && isMap(other)) return Object.keys({ ...one, ...other }).every((key) => isSame(one[key], other[key]));
  return one === other;
}

/** Whether each of the base's items still has its place, changed or not. Lists that were reordered or shortened
 * cannot be joined place by place. @param {any[]} base @param {any[]} edited */
const keepsPlaces = (base, edited) =>
  edited.length >= base.length && base.every((item, index) => isSame(item, edited[index]) || !edited.some((other) => isSame(item, other)));

/** Where both changed one value, it takes `mine`, and adds the path to `clashes`.
 * @param {any} base @param {any} mine @param {any} theirs @param {string[]} clashes @param {string} [path] @returns {any} */
export function merged(base, mine, theirs, clashes, path = "") {
  if (isSame(mine, base)) return theirs;
  if (isSame(theirs, base) || isSame(theirs, mine)) return mine;
  if (isMap(mine) && isMap(theirs) && mine.type === theirs.type) {
    const inner = (/** @type {string} */ key) => [key, merged(base?.[key], mine[key], theirs[key], clashes, path ? `${path}.${key}` : key)];
    return Object.fromEntries(Object.keys({ ...mine, ...theirs }).map(inner).filter(([, value]) => value !== undefined));
  }
  const before = base ?? [];
  if ([before, mine, theirs].every(Array.isArray) && keepsPlaces(before, mine) && keepsPlaces(before, theirs)) {
    const shared = before.map((/** @type {any} */ item, /** @type {number} */ index) => merged(item, mine[index], theirs[index], clashes, `${path}[${index}]`));
    /** @type {any[][]} */
    const [added = [], own = []] = [theirs.slice(before.length), mine.slice(before.length)];
    return [...shared, ...added, ...own.filter((item) => !added.some((other) => isSame(item, other)))];
  }
  clashes.push(path);
  return mine;
}
