import { download, pageData } from "../api.js";
import { chartBox, draw, timeAxis, valueAxis } from "../chart.js";
import { dayPicker, faultColumns, nameOf } from "../controls.js";
import { card, empty, figures, h, heading, total } from "../dom.js";
import * as format from "../format.js";
import { keptDays, link, session } from "../state.js";
import { table } from "../table.js";

const HALF_DAY_MS = 43_200_000;

const tripColumns = [
  ["Start", "start_time", (time, trip) => h("a", { href: link(`trip/${trip.trip_id}`, keptDays()) }, format.when(time))],
  ["Distance", "distance_km", format.distance, "number"],
  ["Duration", "duration_s", format.duration, "number"],
  ["Average", "avg_speed_kmh", format.speed, "number"],
  ["Top speed", "max_speed_kmh", format.speed, "number"],
  ["Harsh brakes", "harsh_brakes", format.count, "number"],
  ["Fuel", "fuel_l", format.litres, "number"],
];

function drawDays(element, { daily, from, to }) {
  const { distance, perKm } = format.units();
  const bars = {
    type: "bar", width: 1.5 * HALF_DAY_MS, hoverinfo: "x+text",
    x: daily.map((day) => day.date),
    y: daily.map((day) => day.distance_km * perKm),
    hovertext: daily.map((day) =>
      `${format.distance(day.distance_km ?? 0)} in ${format.plural(day.trips, "trip")}, ${format.duration(day.driving_hours * 3600)}`),
  };
  const range = [Date.parse(from) - HALF_DAY_MS, Date.parse(to) + HALF_DAY_MS].map((ms) => new Date(ms).toISOString());
  const dtick = Date.parse(to) - Date.parse(from) < 14 * HALF_DAY_MS ? 2 * HALF_DAY_MS : undefined;
  return draw(element, [bars], { xaxis: timeAxis({ range, dtick, fixedrange: true }), yaxis: valueAxis(distance) });
}

export default async function (filters, vehicle) {
  const data = await pageData(`vehicle/${vehicle}`, keptDays());
  const { daily, trips, faults, from, to } = data;
  const chart = chartBox("Distance on each day");
  const nothing = (title) =>
    empty(title, "Choose other days. After an import, trips come with", `odolake aggregate ${session.tenant}`);
  const signals = h("a", { href: link("signals", { vehicle, ...keptDays() }) }, "Plot its signals");
  return {
    title: nameOf(data),
    content: [
      heading(nameOf(data), [data.device && `${vehicle} · `, signals], dayPicker(data)),
      figures({
        Distance: format.distance(total(daily, "distance_km")),
        Trips: format.count(trips.length),
        "Driving time": format.duration(total(daily, "driving_hours") * 3600),
        "Open faults": format.count(faults.filter((fault) => !fault.cleared_at).length),
      }),
      card("Daily use", download("daily", { vehicle, from, to }), daily.length ? chart : nothing("No data on these days")),
      card("Trips", download("trips", { vehicle, from, to }), trips.length ? table(tripColumns, trips, 15) : nothing("No trips on these days")),
      card("Fault history", download("faults", { vehicle }),
        faults.length ? table(faultColumns, faults, 15) : empty("No faults", "This vehicle has reported no trouble code.")),
    ],
    drawn: () => drawDays(chart, data),
  };
}
