// The part of the address after `#`. Its path names the page, and its query holds the page's search, range or step.

const address = () => new URL(`page://console/${location.hash.replace(/^#\/*/, "")}`);

export const pagePath = () => address().pathname;

/** @param {string} name */
export const parameter = (name) => address().searchParams.get(name) ?? "";

/** Changes the query, and fires the event `query` on the window. An empty value removes its name.
 * @param {Record<string, string>} changes
 * @param {{isStep?: boolean, state?: unknown}} [how] A step is one that the browser's Back undoes. */
export function setParameters(changes, { isStep = false, state = null } = {}) {
  const { pathname, search, searchParams } = address();
  for (const [name, value] of Object.entries(changes)) {
    if (value) searchParams.set(name, value);
    else searchParams.delete(name);
  }
  const query = searchParams.size ? `?${searchParams}` : "";
  history[isStep && query !== search ? "pushState" : "replaceState"](state, "", `#${pathname}${query}`);
  dispatchEvent(new Event("query"));
}
