// A table that sorts by any column, and shows long lists a part at a time.
import { h } from "./dom.js";

const STEP = 50;
const collator = new Intl.Collator(undefined, { numeric: true });

// A column is [title, key to sort by, how to show a value (value, row), class].
export function table(columns, rows, step = STEP) {
  let shown = step;
  const body = h("tbody");
  const more = h("div.more", {}, h("button", { onclick: () => { shown += 4 * step; fill(); } }));
  const headers = columns.map(([title, key, , kind]) => {
    const header = h("th", { scope: "col", class: kind }, h("button", { onclick: () => sort(header, key) }, title));
    return header;
  });

  function sort(header, key) {
    const sign = header.ariaSort === "descending" ? 1 : -1;
    headers.forEach((each) => (each.ariaSort = null));
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    rows = rows.toSorted(({ [key]: a }, { [key]: b }) =>
      a == null || b == null ? (a == null) - (b == null)
        : sign * (typeof a === "number" ? a - b : collator.compare(a, b)));
    fill();
  }

  function fill() {
    body.replaceChildren(...rows.slice(0, shown).map((row) =>
      h("tr", {}, columns.map(([, key, show, kind]) =>
        h("td", { class: kind }, (show ? show(row[key], row) : row[key]) ?? "–")))));
    more.hidden = shown >= rows.length;
    more.firstChild.textContent = `Show more (${rows.length - shown} left)`;
  }

  fill();
  return h("div", {}, h("div.scroll", { tabindex: 0 }, h("table", {}, h("thead", {}, h("tr", {}, headers)), body)), more);
}
