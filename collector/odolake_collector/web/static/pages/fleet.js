import { pageData } from "../api.js";
import { asText, colour } from "../chart.js";
import { nameOf, vehicleColumn } from "../controls.js";
import { badge, card, empty, figures, h, heading, searchBox, total } from "../dom.js";
import * as format from "../format.js";
import { MapView } from "../map.js";
import { link, note, session } from "../state.js";
import { table } from "../table.js";

const DAY_MS = 86_400_000;
const LONG_BACKLOG = 120; // ten minutes of driving
const age = (time) => time && h("span", { title: format.when(time) }, format.ago(time));

const place = (at) =>
  at && h("a", { href: link("map", { lat: at[0].toFixed(4), lon: at[1].toFixed(4), zoom: 13 }) },
    at.map((degrees) => degrees.toFixed(2)).join(", "));

// Rounded down, so that 100% means that nothing was lost.
const share = (part) =>
  part == null ? null : badge(`${Math.floor(part * 1000) / 10}%`, part < 0.99 ? "bad" : part < 1 ? "warn" : "good");

const columns = () => [
  vehicleColumn(),
  ["Last contact", "last_contact_ms", age],
  ["Last trip", "last_trip_end", age],
  ["Last place", "place", place],
  ["Distance", "distance_km", format.distance, "number"],
  ["Open faults", "open_faults", (n) => (n ? badge(n, "bad") : 0), "number"],
  ["Backlog", "backlog", (n) => (n > LONG_BACKLOG ? badge(format.count(n), "warn") : n), "number"],
  ["Frames kept", "kept", share, "number"],
];

// Vehicles in one cell share its centre, and so one marker.
function markers(vehicles) {
  const groups = [...Map.groupBy(vehicles, (row) => String(row.place)).values()];
  const names = (rows) => rows.slice(0, 8).map((row) => asText(nameOf(row))).join("<br>");
  return {
    type: "scattermap", mode: "markers", hoverinfo: "text",
    lat: groups.map(([row]) => row.place[0]),
    lon: groups.map(([row]) => row.place[1]),
    text: groups.map((rows) => names(rows) + (rows.length > 8 ? `<br>and ${rows.length - 8} more` : "")),
    marker: {
      size: groups.map((rows) => Math.min(8 + 5 * Math.sqrt(rows.length), 36)),
      color: groups.map((rows) => colour(total(rows, "open_faults") ? "bad" : "accent")),
    },
  };
}

export default async function (filters) {
  const data = await pageData("fleet");
  const { vehicles } = data;
  const top = heading("Fleet", `Distances are for ${format.days(data)}. Times are in ${session.timezone}.`);
  if (!vehicles.length) {
    const advice = empty("No vehicles yet", "Add a device, then import a log or start its agent.", `odolake device add ${session.tenant} DEVICE`);
    return { title: "Fleet", content: [top, h("div.card", {}, advice)] };
  }
  const list = h("div");
  const search = searchBox("Find a vehicle", filters.q, { oninput: () => { note({ q: search.value }); fill(); } });
  function fill() {
    const found = vehicles.filter((row) => `${row.device ?? ""} ${row.vehicle}`.toLowerCase().includes(search.value.toLowerCase()));
    list.replaceChildren(found.length ? table(columns(), found) : empty("No such vehicle", "Try a part of its name."));
  }
  fill();
  const placed = vehicles.filter((row) => row.place);
  const map = new MapView("short");
  const footnote = h("p.note");

  async function addCompleteness() {
    const counted = await pageData("completeness");
    for (const row of vehicles) {
      const { seen, lost } = counted.vehicles[row.vehicle] ?? {};
      row.kept = seen ? Math.max(0, 1 - lost / seen) : lost ? 0 : null;
    }
    const since = counted.from ? ` since ${format.days({ from: counted.from, to: counted.from })}` : "";
    footnote.append(`Backlog is the batches that the gateway held when it last sent one. Frames kept is by the agent's own count${since}.`);
    fill();
  }

  return {
    title: "Fleet",
    content: [
      top,
      figures({
        Vehicles: format.count(vehicles.length),
        "Heard in 24 hours": format.count(vehicles.filter((row) => row.last_contact_ms > Date.now() - DAY_MS).length),
        Distance: format.distance(total(vehicles, "distance_km")),
        "Open faults": format.count(total(vehicles, "open_faults")),
      }),
      placed.length > 0 && card("Where the last trips ended", null, map.element),
      card("Vehicles", search, list, footnote),
    ],
    drawn() {
      map.fit(placed.map((row) => row.place.toReversed()), 13);
      return Promise.all([placed.length && map.draw([markers(placed)]), addCompleteness()]);
    },
  };
}
