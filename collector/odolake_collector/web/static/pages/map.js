import { download, pageData } from "../api.js";
import { dayPicker } from "../controls.js";
import { choices, empty, h, heading } from "../dom.js";
import * as format from "../format.js";
import { MapView, cellTrace, corners } from "../map.js";
import { go, keptDays, note, session } from "../state.js";
import { drawRoutes, routesDownload } from "./routes.js";

const MEASURES = {
  traffic: ["Vehicle-days", "vehicle_days", format.count],
  speed: ["Average speed", "avg_speed_kmh", format.speed],
  dwell: ["Time spent", "dwell_s", format.duration],
  harsh: ["Harsh events", "harsh_events", format.count],
};
const TITLES = { traffic: "Traffic", speed: "Speed", dwell: "Dwell", harsh: "Harsh events" };
const FOR_PARTNERS = "Only past days, and only driving that 10 vehicles or more shared in a cell. Counts are rounded down to tens.";

// Each resolution is √7 times finer, which is 1.4 steps of zoom. A cell stays about 40 px wide.
const resolutionAt = (zoom) => Math.max(4, Math.min(10, Math.round(8 + (zoom - 11) / 1.4)));
const described = (cell) =>
  Object.values(MEASURES).map(([title, key, show]) => `${title}: ${show(cell[key])}`).join("<br>");

function nothing() {
  if (session.location === "none") return empty("No map", "This tenant keeps no positions.");
  return empty("No driving here on these days", "Zoom out, or choose other days.");
}

export default async function (filters) {
  const by = Object.hasOwn(MEASURES, filters.by) ? filters.by : "traffic";
  const hasRoutes = session.location === "exact" && session.role !== "partner";
  const asRoutes = hasRoutes && filters.by === "routes";
  const [title, key, show] = MEASURES[by];
  const view = { lat: Number(filters.lat), lon: Number(filters.lon), zoom: Number(filters.zoom) };
  const placed = Object.values(view).every(Number.isFinite);
  const whole = await pageData("map", { ...keptDays(), resolution: placed ? 4 : 8 });
  const period = { from: whole.from, to: whole.to };
  const caption = h("span.muted", { role: "status" });
  let turn = 0;

  async function refresh() {
    const mine = ++turn;
    const { features, resolution } = await pageData("map", { ...period, ...map.bounds(), resolution: resolutionAt(map.view.zoom) });
    if (mine !== turn) return;
    const most = Math.max(1, ...features.map((feature) => feature.properties[key]));
    if (features.length) map.legend(title, "0", show(most));
    else map.show(nothing());
    await map.draw(features.length ? [cellTrace(features, (cell) => cell[key], most, described)] : []);
    caption.textContent = `${format.plural(features.length, "cell")} at H3 resolution ${resolution}`;
  }

  const map = new MapView("tall", () => {
    const { lat, lon, zoom } = map.view;
    note({ lat: lat.toFixed(4), lon: lon.toFixed(4), zoom: zoom.toFixed(1) });
    if (!asRoutes) refresh().catch((error) => map.show(empty("The cells did not load", error.message)));
  });
  return {
    title: "Map",
    content: [
      heading("Map", session.role === "partner" ? FOR_PARTNERS : "Where the fleet drives. The cells follow the zoom.", dayPicker(period)),
      h("section.card", {},
        h("div.row.spread", {},
          choices("Measure", { ...TITLES, ...(hasRoutes && { routes: "Routes" }) }, asRoutes ? "routes" : by, (chosen) => go({ by: chosen })),
          h("div.row", {}, caption, asRoutes ? routesDownload(period) : download("cells", period))),
        map.element),
    ],
    drawn() {
      if (placed) map.view = view;
      else map.fit(corners(whole.features));
      if (!asRoutes) return refresh();
      return drawRoutes(map, period).then(
        (text) => (caption.textContent = text),
        (error) => map.show(empty("The routes did not load", error.message)));
    },
  };
}
