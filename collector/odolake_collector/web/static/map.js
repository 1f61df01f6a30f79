// A map with zoom buttons, a scale and a legend. It asks no other host until "Streets" is on.
import { CONFIG, baseLayout, colour, plotly } from "./chart.js";
import { empty, h, nodes } from "./dom.js";
import { units } from "./format.js";
import { remembered, session } from "./state.js";

export const RAMP = ["#3b5bb5", "#2b8fb8", "#2bb3a0", "#8cc84b", "#f0c63a", "#ef8a33", "#d9453d"];
const WORLD_PX = 512;
const LEGEND_PX = 80; // at the bottom, which a fitted view keeps clear
const EQUATOR_KM = 40075;
const radians = (degrees) => (degrees * Math.PI) / 180;
const mercator = (lat) => Math.asinh(Math.tan(radians(lat))) / (2 * Math.PI);
const latitudeAt = (y) => (Math.atan(Math.sinh(y * 2 * Math.PI)) * 180) / Math.PI;
const span = (values) => values.reduce(([a, b], v) => [Math.min(a, v), Math.max(b, v)], [Infinity, -Infinity]);

let hasWebGl;

export const corners = (features) => features.flatMap((feature) => feature.geometry.coordinates[0]);

export const cellTrace = (features, value, most, text) => ({
  type: "choroplethmap",
  geojson: { type: "FeatureCollection", features },
  locations: features.map((feature) => feature.id),
  z: features.map((feature) => value(feature.properties)),
  text: features.map((feature) => text(feature.properties)),
  hoverinfo: "text", zmin: 0, zmax: most, showscale: false,
  colorscale: RAMP.map((shade, index) => [index / (RAMP.length - 1), shade]),
  marker: { opacity: 0.75, line: { color: colour("ground"), width: 1 } },
});

export class MapView {
  traces = [];
  drawing = Promise.resolve();
  view = { lat: 30, lon: 0, zoom: 1 };

  constructor(size, onMove = () => {}) {
    this.onMove = onMove;
    this.canvas = h("div.canvas");
    this.scale = h("div.scale");
    this.overlay = h("div");
    this.credit = h("a.credit", { href: "https://www.openstreetmap.org/copyright" }, "© OpenStreetMap contributors");
    this.streets = h("button", {
      title: `Loads tiles from ${new URL(session.tiles_url).host}, which then learns where you look`,
      onclick: () => {
        remembered.set("streets", remembered.get("streets") ? null : "on");
        this.ground = null;
        this.draw();
      },
    }, "Streets");
    const zoom = (sign, label, by) => h("button", { "aria-label": label, onclick: async () => {
      this.view.zoom = Math.max(0, Math.min(19, this.view.zoom + by));
      if (await this.draw()) this.onMove();
    } }, sign);
    const tools = h("div.choices.tools", {}, this.streets, zoom("+", "Zoom in", 1), zoom("−", "Zoom out", -1));
    this.element = h(size ? `div.map.${size}` : "div.map", {}, this.canvas, this.overlay, this.scale, this.credit, tools);
    this.credit.hidden = true;
  }

  // Points are [longitude, latitude].
  fit(points, closest = 15) {
    if (!points.length) return;
    const [west, east] = span(points.map(([lon]) => lon + 360 * Math.round((points[0][0] - lon) / 360)));
    const [south, north] = span(points.map(([, lat]) => mercator(lat)));
    const { clientWidth, clientHeight } = this.element;
    const room = Math.min((clientWidth * 360) / (east - west), (clientHeight - LEGEND_PX) / (north - south));
    const zoom = Math.max(0, Math.min(closest, Math.log2((0.8 * room) / WORLD_PX)));
    const below = LEGEND_PX / 2 / (WORLD_PX * 2 ** zoom);
    this.view = { lon: (west + east) / 2, lat: latitudeAt((south + north) / 2 - below), zoom };
  }

  // Half as much again as is shown, so that cells on the edge are there.
  bounds() {
    const { lat, lon, zoom } = this.view;
    const [x, y] = [this.element.clientWidth, this.element.clientHeight].map((px) => (0.75 * px) / (WORLD_PX * 2 ** zoom));
    return {
      west: lon - Math.min(x, 1) * 360, east: lon + Math.min(x, 1) * 360,
      south: latitudeAt(mercator(lat) - y), north: latitudeAt(mercator(lat) + y),
    };
  }

  show(...content) {
    this.overlay.replaceChildren(...nodes(content));
  }

  legend(title, least, most) {
    const ramp = h("div.ramp", { style: `background: linear-gradient(to right, ${RAMP})` });
    this.show(h("div.legend", {}, title, ramp, h("div.row.spread.muted", {}, h("span", {}, least), h("span", {}, most))));
  }

  // Resolves to whether the map is there. Plotly fails if a drawing begins during another, so
  // calls take turns, and those that wait share one.
  draw(traces = this.traces) {
    this.traces = traces;
    this.waiting ??= this.drawing = this.drawing.then(() => {
      this.waiting = null;
      return this.drawNow();
    });
    return this.waiting;
  }

  async drawNow() {
    const Plotly = await plotly();
    if (!this.element.isConnected) return false;
    if (!(hasWebGl ??= Boolean(h("canvas").getContext("webgl2")))) {
      this.show(empty("The map cannot be drawn", "It needs WebGL; turn that on in the browser's settings."));
      return false;
    }
    const { lat, lon, zoom } = this.view;
    const map = { style: (this.ground ??= this.style()), center: { lat, lon }, zoom };
    const layout = { ...baseLayout(), map, margin: { l: 0, r: 0, t: 0, b: 0 } };
    const traces = this.traces.length ? this.traces : [{ type: "scattermap", lat: [], lon: [] }];
    try {
      await Plotly.react(this.canvas, traces, layout, { ...CONFIG, scrollZoom: this.element.matches(".tall") });
    } catch (error) {
      if (this.element.isConnected) this.show(empty("The map cannot be drawn", `${error.message} If Streets is on, turn it off.`));
      return false;
    }
    if (!this.element.isConnected) return false;
    this.listening ??= this.canvas.on("plotly_relayout", (change) => this.moved(change)) ?? true;
    this.measure();
    return true;
  }

  moved(change) {
    if (!change["map.center"]) return;
    this.view = { ...change["map.center"], zoom: change["map.zoom"] };
    this.measure();
    this.onMove();
  }

  style() {
    const streets = Boolean(remembered.get("streets"));
    this.streets.ariaPressed = streets;
    this.credit.hidden = !(streets && session.tiles_url.includes("openstreetmap"));
    const ground = { id: "ground", type: "background", paint: { "background-color": colour("ground") } };
    if (!streets) return { version: 8, sources: {}, layers: [ground] };
    const paint = { "raster-saturation": -0.7, "raster-opacity": document.documentElement.dataset.theme === "dark" ? 0.4 : 0.9 };
    const tiles = { type: "raster", tiles: [session.tiles_url], tileSize: 256, maxzoom: 19 };
    return { version: 8, sources: { tiles }, layers: [ground, { id: "tiles", type: "raster", source: "tiles", paint }] };
  }

  measure() {
    const perPx = (EQUATOR_KM * Math.cos(radians(this.view.lat)) * units().perKm) / (WORLD_PX * 2 ** this.view.zoom);
    const power = 10 ** Math.floor(Math.log10(120 * perPx));
    const length = [5, 2, 1].map((n) => n * power).find((n) => n <= 120 * perPx);
    this.scale.style.width = `${length / perPx}px`;
    this.scale.textContent = `${Number(length.toPrecision(1))} ${units().distance}`;
  }
}
