// The address after the # holds all that is chosen, so every view can be linked to.

/** @type {(section: string, name?: string, query?: Query) => string} */
export function href(section, name = "", query = {}) {
  return `#/${section}${name && `/${encodeURIComponent(name)}`}${search(query)}`;
}

/** @type {(query: Query) => string} the parameters that have a value, after a "?" */
export function search(query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @type {() => Route} */
export function current() {
  const [, section = "", name = "", query = ""] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  try {
    return { section, name: decodeURIComponent(name), query: new URLSearchParams(query) };
  } catch { // a stray % in an address that was typed
    return { section, name, query: new URLSearchParams(query) };
  }
}

/** @type {(query: Query) => void} changes the query, and adds nothing to the browser's history */
export function refine(query) {
  const { section, name } = current();
  history.replaceState(null, "", href(section, name, query));
  dispatchEvent(new Event("hashchange"));
}
