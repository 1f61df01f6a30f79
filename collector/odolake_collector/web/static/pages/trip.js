import { download, pageData } from "../api.js";
import { chartBox, colour, draw, timeAxis, valueAxis } from "../chart.js";
import { vehicleLink } from "../controls.js";
import { card, empty, figures, h, heading } from "../dom.js";
import * as format from "../format.js";
import { MapView, RAMP, cellTrace, corners } from "../map.js";
import { session } from "../state.js";
import { table } from "../table.js";

const KINDS = {
  harsh_brakes: "Harsh braking", harsh_accelerations: "Harsh acceleration",
  event: "Rule", fault: "Fault", visit: "Arrived",
};
const TITLES = { speed: "Speed", engine_speed: "Engine", fuel_rate: "Fuel", state_of_charge: "Charge" };

// A line has one colour, so the route is a line for each shade, broken where the speed is another.
function routeTraces({ latitude, longitude, speed_kmh }, most) {
  const lines = RAMP.map((color) =>
    ({ type: "scattermap", mode: "lines", lat: [], lon: [], text: [], hoverinfo: "text", line: { color, width: 5 } }));
  for (let row = 1, last; row < latitude.length; row++) {
    const line = lines[Math.min(Math.floor((speed_kmh[row] / most) * RAMP.length), RAMP.length - 1)] ?? lines[0];
    for (const point of line === last ? [row] : [null, row - 1, row]) {
      line.lat.push(latitude[point] ?? null);
      line.lon.push(longitude[point] ?? null);
      line.text.push(format.speed(speed_kmh[point]));
    }
    last = line;
  }
  return lines.filter((line) => line.lat.length);
}

function dots(route, timesMs, color, size, text) {
  const rows = timesMs.map((ms) => Math.max(route.time_ms.findLastIndex((time) => time <= ms), 0));
  const [lat, lon] = [route.latitude, route.longitude].map((values) => rows.map((row) => values[row]));
  return { type: "scattermap", mode: "markers", lat, lon, text, hoverinfo: text ? "text" : "skip", marker: { color, size } };
}

function drawRoute(map, { route, cells, trip, events }) {
  const most = Math.max(trip.max_speed_kmh, 1);
  const speedOf = (cell) => cell.avg_speed_kmh;
  map.fit(cells ? corners(cells.features) : route.longitude.map((lon, row) => [lon, route.latitude[row]]));
  map.legend(cells ? "Average speed" : "Speed", "0", format.speed(most));
  return map.draw([
    ...(cells ? [cellTrace(cells.features, speedOf, most, (cell) => format.speed(speedOf(cell)))] : routeTraces(route, most)),
    dots(route, events.map((event) => event.time_ms), colour("bad"), 12, events.map((event) => KINDS[event.kind])),
    dots(route, [route.time_ms[0]], colour("text"), 14),
  ]);
}

function drawCharts(element, { charts, events }) {
  const layout = { xaxis: timeAxis({ anchor: "free", position: 0, showspikes: true }), hoversubplots: "axis" };
  const traces = charts.map(({ role, unit, time_ms, value }, index) => {
    const [factor, shown] = role === "speed" ? [format.units().perKm, format.units().speed] : [1, unit];
    const suffix = index ? index + 1 : "";
    const top = 1 - index / charts.length;
    const domain = [top - 1 / charts.length + 0.03, top].map((edge) => Math.max(edge, 0));
    layout[`yaxis${suffix}`] = valueAxis(`${TITLES[role]}, ${shown}`, { domain, rangemode: "tozero" });
    return {
      x: format.wallTimes(time_ms), y: value.map((each) => each && each * factor), customdata: time_ms,
      yaxis: `y${suffix}`, mode: "lines", line: { width: 1.6 }, hovertemplate: `%{y:,.1f} ${shown}<extra></extra>`,
    };
  });
  layout.shapes = format.wallTimes(events.slice(0, 100).map((event) => event.time_ms)).map((x) =>
    ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color: colour("bad"), width: 1, dash: "dot" } }));
  return draw(element, traces, layout);
}

export default async function (filters, id) {
  const data = await pageData(`trip/${id}`);
  const { trip, route, charts, events } = data;
  const [map, chart, located] = [new MapView(), chartBox("The trip's signals", "tall"), route.time_ms.length > 0];
  const unlocated = session.location === "none" ? "This tenant keeps no positions." : "The vehicle sent none during this trip.";
  const eventColumns = [["Time", "time_ms", format.clock], ["Event", "kind", (kind) => KINDS[kind]], ["Name", "name", null, "prose"]];
  return {
    title: "Trip",
    content: [
      heading(`Trip on ${format.when(trip.start_time)}`, [vehicleLink(data), ` · times in ${session.timezone}`]),
      figures({
        Distance: format.distance(trip.distance_km),
        Duration: format.duration(trip.duration_s),
        "Average speed": format.speed(trip.avg_speed_kmh),
        "Top speed": format.speed(trip.max_speed_kmh),
        Idling: format.duration(trip.idle_s) ?? "–",
        ...(trip.energy_kwh != null
          ? { Energy: `${trip.energy_kwh.toFixed(1)} kWh` }
          : { [trip.fuel_estimated ? "Fuel, estimated" : "Fuel"]: format.litres(trip.fuel_l) ?? "–" }),
      }),
      h("div.columns", {},
        card(data.cells ? "Cells on the route" : "Route",
          located && download("track", { vehicle: trip.vehicle, trip_id: id, from: trip.date }, "geojson"),
          located ? map.element : empty("No positions", unlocated)),
        card("Signals", h("span.muted", {}, "Drag to zoom"),
          charts.length ? chart : empty("No signals", "They are past this tenant's retention."))),
      card("Events", null, events.length ? table(eventColumns, events) : empty("A calm trip", "No harsh driving, new fault, rule or visit.")),
    ],
    async drawn() {
      const drawn = await Promise.all([drawCharts(chart, data), located && drawRoute(map, data)]);
      if (!drawn.every(Boolean)) return;
      chart.on("plotly_hover", ({ points }) =>
        map.draw(map.traces.with(-1, dots(route, [points[0].customdata], colour("text"), 14))));
    },
  };
}
