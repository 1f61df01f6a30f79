import { download, pageData } from "../api.js";
import { asText, chartBox, draw, timeAxis, valueAxis } from "../chart.js";
import { dayPicker, nameOf } from "../controls.js";
import { card, empty, h, heading, nodes, searchBox } from "../dom.js";
import * as format from "../format.js";
import { changed, go, keptDays, note, session } from "../state.js";

const MOST_LISTED = 200;

function signalList(signals, chosen, query) {
  const list = h("div.list");
  const search = searchBox("Find a signal", query, { class: "wide", oninput: () => { note({ q: search.value }); fill(); } });
  const entry = (each) =>
    h("a", { id: `${each.message}.${each.signal}`, href: changed({ message: each.message, signal: each.signal }), "aria-current": each === chosen && "true" },
      each.signal, h("small", {}, [each.message, each.unit, !each.recent && "not seen lately"].filter(Boolean).join(" · ")));
  function fill() {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = signals.filter((each) =>
      words.every((word) => `${each.message}.${each.signal} ${each.description ?? ""}`.toLowerCase().includes(word)));
    list.replaceChildren(...nodes([
      found.slice(0, MOST_LISTED).map(entry),
      found.length > MOST_LISTED && h("p.note", {}, `Search to reach the other ${found.length - MOST_LISTED}.`),
      !found.length && empty("No such signal", "Try a part of its name, or of its message's."),
    ]));
  }
  fill();
  return h("section.card", {}, h("div.row", {}, search), list);
}

async function drawPlot(element, { lines }, chosen) {
  const traces = lines.map(({ source, time_ms, value }) => ({
    name: asText(source), x: format.wallTimes(time_ms), y: value,
    mode: value.length < 200 ? "lines+markers" : "lines", line: { width: 1.5 }, marker: { size: 4 },
  }));
  const layout = { xaxis: timeAxis(), yaxis: valueAxis(chosen.unit ?? ""), showlegend: lines.length > 1, legend: { orientation: "h" } };
  if (!(await draw(element, traces, layout))) return;
  element.on("plotly_relayout", ({ "xaxis.range[0]": from, "xaxis.range[1]": to }) => {
    // At midnight Plotly gives a bare date, which as `to` would mean all of that day.
    const time = (text) => (text.length > 10 ? text.replace(" ", "T") : `${text}T00:00`);
    if (from && to) go({ from: time(from), to: time(to) });
  });
}

export default async function (filters) {
  const { vehicles } = await pageData("fleet");
  const vehicle = filters.vehicle ?? (vehicles.find((row) => row.last_trip_end) ?? vehicles[0])?.vehicle;
  if (!vehicle) {
    const advice = empty("No signals yet", "Add a device, then import a log or start its agent.", `odolake device add ${session.tenant} DEVICE`);
    return { title: "Signals", content: [heading("Signals"), h("div.card", {}, advice)] };
  }
  const { signals, ...newest } = await pageData(`signals/${vehicle}`);
  const { message, signal } = filters;
  const chosen = signal
    ? (signals.find((each) => each.message === message && each.signal === signal) ?? { message, signal })
    : (signals.find((each) => each.recent && each.role === "speed") ?? signals[0]);
  const asked = { message: chosen?.message, signal: chosen?.signal, from: filters.from, to: filters.to };
  const plot = chosen ? await pageData(`plot/${vehicle}`, asked) : { ...newest, samples: 0, lines: [] };
  const picker = h("select", { id: "vehicle", "aria-label": "Vehicle", onchange: () => go({ vehicle: picker.value }) },
    vehicles.map((row) => h("option", { value: row.vehicle, selected: row.vehicle === vehicle }, nameOf(row))));
  const chart = chartBox(`${chosen?.signal} over time`, "tall");
  const controls = [
    filters.from?.length > 10 && h("button", { onclick: () => go(keptDays()) }, "Zoom out"),
    plot.samples > 0 && download("signals", { ...asked, vehicle, from: filters.from ?? plot.from, to: filters.to ?? plot.to }),
  ];
  return {
    title: "Signals",
    content: [
      heading("Signals", `Times are in ${session.timezone}.`, picker, dayPicker(plot)),
      h("div.columns.sidebar", {},
        signalList(signals, chosen, filters.q),
        card(chosen ? `${chosen.message}.${chosen.signal}` : "Plot", controls,
          plot.samples
            ? [chart, h("p.note", {}, `${format.plural(plot.samples, "sample")}, with every peak kept. Drag across the plot for more detail.`)]
            : empty("No samples in this period", "Choose other days, another signal or another vehicle."))),
    ],
    drawn: () => drawPlot(chart, plot, chosen ?? {}),
  };
}
