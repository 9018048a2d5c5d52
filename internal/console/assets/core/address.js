// A page's address, such as #/turns?state=failed. It is a fragment, so the console also works under a proxy's prefix.

/** @typedef {Record<string, string | undefined>} Filters */

/** @param {Filters} filters those without a value are left out */
export function queryString(filters) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(filters)) if (value) query.set(name, value);
  return query.size ? `?${query}` : "";
}

/**
 * @param {string} page
 * @param {Filters} filters
 */
export const link = (page, filters = {}) => `#/${page}${queryString(filters)}`;

/** @param {string} id */
export const turnLink = (id) => link("conversation", { turn: id });

/** @returns {{name: string, filters: Filters}} */
export function currentAddress() {
  const [, name = "", query = ""] = location.hash.match(/^#\/([^?]*)(.*)/) ?? [];
  return { name, filters: Object.fromEntries(new URLSearchParams(query)) };
}

/**
 * Opens the present page again with some filters changed. That is no step in the browser's history, since a filter
 * changes with every key that is typed.
 * @param {Filters} changes
 */
export function changeFilters(changes) {
  const { name, filters } = currentAddress();
  history.replaceState(null, "", link(name, { ...filters, cursor: "", ...changes }));
  dispatchEvent(new Event("reopen"));
}
