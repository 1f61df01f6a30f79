// Building the page. Strings only ever become text nodes, so no name can turn into markup.

export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(key, value);
  }
  element.append(...nodes(children));
  return element;
}

export const nodes = (children) => [children].flat(4).filter((child) => child || child === 0);

export const heading = (title, subtitle, ...controls) =>
  h("div.row.spread", {},
    h("div", {}, h("h1", {}, title), h("p.muted", {}, subtitle)),
    h("div.row", {}, controls));

export const card = (title, controls, ...content) =>
  h("section.card", {}, h("div.row.spread", {}, h("h2", {}, title), h("div.row", {}, controls)), content);

export const empty = (title, advice, command) =>
  h("div.empty", {}, h("strong", {}, title), h("p", {}, advice), command && h("code", {}, command));

export const figures = (byName) =>
  h("dl.figures", {}, Object.entries(byName).map(([name, value]) =>
    h("div.card", {}, h("dt", {}, name), h("dd", {}, value))));

export const badge = (text, tone) => h(`span.badge.${tone}`, {}, text);

export const choices = (label, titles, chosen, choose) =>
  h("div.choices", { role: "group", "aria-label": label }, Object.entries(titles).map(([key, title]) =>
    h("button", { id: `${label}-${key}`, "aria-pressed": String(key === chosen), onclick: () => choose(key) }, title)));

export const searchBox = (label, value, listeners) =>
  h("input", { id: "search", type: "search", placeholder: label, "aria-label": label, value, ...listeners });

export const total = (rows, key) => rows.reduce((sum, row) => sum + (row[key] ?? 0), 0);
