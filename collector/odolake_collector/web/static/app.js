// Signing in, the header, and drawing the page that the address names.
import { request } from "./api.js";
import { discardCharts } from "./chart.js";
import { empty, h, nodes } from "./dom.js";
import { units, words } from "./format.js";
import { keptDays, link, remembered, route, session } from "./state.js";

const BELOW_FLEET = ["vehicle", "trip"];
const main = document.querySelector("main");
const dark = matchMedia("(prefers-color-scheme: dark)");
let turn = 0;

function show(title, ...content) {
  const focused = document.activeElement.id;
  discardCharts(main);
  main.replaceChildren(...nodes(content));
  document.title = `${title} · odolake`;
  (document.getElementById(focused) ?? main).focus({ preventScroll: true });
}

function useToken(token) {
  remembered.set("token", token);
  delete session.tenant;
}

function signIn(problem) {
  useToken(null);
  drawHeader();
  const field = h("input", { type: "password", required: "", "aria-label": "Token", placeholder: "odl_…" });
  const onsubmit = (event) => { event.preventDefault(); useToken(field.value.trim()); render(); };
  show("Sign in", h("form.card.sign-in", { onsubmit },
    h("h1", {}, "Sign in"),
    h("p.muted", {}, "Paste a token. Whoever runs the collector makes one with"),
    h("code", {}, "odolake token add TENANT --role viewer"),
    field,
    problem && h("p.bad", { role: "alert" }, `${words(problem)}.`),
    h("button.primary", {}, "Sign in")));
  field.focus();
}

function drawHeader(current) {
  const theme = (document.documentElement.dataset.theme = remembered.get("theme") ?? (dark.matches ? "dark" : "light"));
  const pages = session.tenant ? session.pages : [];
  const focused = document.activeElement.id;
  document.querySelector("nav").replaceChildren(...pages.map((page) =>
    h("a", { href: link(page, keptDays()), "aria-current": page === current && "page" }, words(page))));
  const setting = (name, next, text, label) =>
    h("button", { id: name, title: label, "aria-label": label, onclick: () => { remembered.set(name, next); render(); } }, text);
  const [otherUnits, otherTheme] = [units().distance === "km" ? "mi" : "km", theme === "dark" ? "light" : "dark"];
  document.querySelector(".settings").replaceChildren(...nodes([
    session.tenant && h("span.muted", {}, `${session.tenant} · ${session.role}`),
    session.tenant && setting("units", otherUnits, units().distance, `Switch to ${otherUnits === "mi" ? "miles" : "km"}`),
    setting("theme", otherTheme, "◐", `Switch to the ${otherTheme} theme`),
    session.tenant && h("button", { onclick: () => { turn++; signIn(); } }, "Sign out"),
  ]));
  document.getElementById(focused)?.focus();
}

async function render() {
  const mine = ++turn;
  if (location.hash.startsWith("#token=")) {
    useToken(location.hash.slice("#token=".length));
    history.replaceState(null, "", "#/"); // or the token would go wherever the address is copied
  }
  main.ariaBusy = true;
  main.classList.remove("drawing");
  try {
    if (!remembered.get("token")) return signIn();
    if (!session.tenant) Object.assign(session, await (await request("session")).json());
    const known = [...session.pages, ...(session.pages.includes("fleet") ? BELOW_FLEET : [])];
    if (!known.includes(route().page)) history.replaceState(null, "", link(session.pages[0]));
    const { page, id, filters } = route();
    drawHeader(BELOW_FLEET.includes(page) ? "fleet" : page);
    const { default: build } = await import(`./pages/${page}.js`);
    const { title, content, drawn } = await build(filters, id);
    if (mine !== turn) return;
    if (main.dataset.place !== `${page}/${id}`) scrollTo(0, 0);
    main.dataset.place = `${page}/${id}`;
    show(title, content);
    main.classList.add("drawing");
    await drawn?.();
  } catch (error) {
    if (mine !== turn) return;
    if (error.status === 401) return signIn(error.message);
    const back = h("div.more", {}, h("a", { href: "#/" }, "Back to the start"));
    show("Problem", h("div.card", { role: "alert" }, empty("This page cannot be shown", `${words(error.message)}.`), back));
  } finally {
    if (mine === turn) main.ariaBusy = false;
  }
}

addEventListener("hashchange", render);
dark.addEventListener("change", render);
render();
