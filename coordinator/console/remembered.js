// What this browser tab keeps over a reload. A browser may refuse to store it, which costs only that.

/** @param {string} key @returns {any} */
export function recall(key) {
  try {
    return JSON.parse(sessionStorage.getItem(key) ?? "null");
  } catch {
    return null;
  }
}

/** Says whether the value was kept. `null` forgets it. @param {string} key @param {unknown} value */
export function remember(key, value) {
  try {
    sessionStorage.removeItem(key);
    if (value !== null) sessionStorage.setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
