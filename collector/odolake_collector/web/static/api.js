import { h } from "./dom.js";
import { queryOf, remembered, session } from "./state.js";

export async function request(path, filters = {}) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(remembered.get("token"))}` };
  const response = await fetch(`/api/v1/${path}${queryOf(filters)}`, { headers });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw Object.assign(new Error(detail), { status: response.status });
}

export const pageData = async (path, filters) =>
  (await request(`${session.tenant}/pages/${path}`, filters)).json();

// A plain link could not carry the token.
export function download(table, filters, format = "csv") {
  async function save() {
    try {
      const content = await (await request(`${session.tenant}/${table}`, { ...filters, format })).blob();
      const href = URL.createObjectURL(content);
      h("a", { href, download: `${table}.${format}` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      alert(error.message);
    }
  }
  return h("button", { onclick: save, "aria-label": `Download ${table} as ${format}` }, `↓ ${format === "csv" ? "CSV" : "GeoJSON"}`);
}
