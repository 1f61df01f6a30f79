// What the browser remembers, and the address, which holds the page and all of its filters.

export const session = {};

export const remembered = {
  get: (name) => localStorage.getItem(`odolake.${name}`),
  set: (name, value) =>
    value ? localStorage.setItem(`odolake.${name}`, value) : localStorage.removeItem(`odolake.${name}`),
};

export function route() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [page, id] = path.split("/");
  return { page, id, filters: Object.fromEntries(new URLSearchParams(query)) };
}

export function queryOf(filters) {
  const query = String(new URLSearchParams(Object.entries(filters).filter(([, v]) => v != null && v !== "")));
  return query && `?${query}`;
}

export const link = (path, filters = {}) => `#/${path}${queryOf(filters)}`;

export function changed(filters) {
  const { page, id, filters: before } = route();
  return link(id ? `${page}/${id}` : page, { ...before, ...filters });
}

export const go = (filters) => (location.hash = changed(filters));

// For a change that the page has drawn already.
export const note = (filters) => history.replaceState(null, "", changed(filters));

export function keptDays() {
  const { from, to } = route().filters;
  return { from: from?.slice(0, 10), to: to?.slice(0, 10) };
}
