import { pageData } from "../api.js";
import { dayPicker, vehicleColumn } from "../controls.js";
import { badge, card, empty, figures, h, heading } from "../dom.js";
import * as format from "../format.js";
import { keptDays, session } from "../state.js";
import { table } from "../table.js";

const runColumns = [
  ["Started", "started_at", format.when],
  ["Stage", "stage"],
  ["Result", "error", (error) => (error ? h("span.bad", {}, error) : badge("ok", "good")), "prose"],
  ["Time", "seconds", (seconds) => `${seconds.toFixed(2)} s`, "number"],
  ["Vehicle-days", "vehicle_days", format.count, "number"],
  ["Rows", "rows", format.count, "number"],
];
const amountColumns = [
  ["Received, in all", "bytes_received", format.bytes, "number"],
  ["Sent", "bytes_sent", format.bytes, "number"],
  ["Values", "values_stored", format.count, "number"],
  ["Share of storage", "bytes_stored", format.bytes, "number"],
];

function reasons(title, counts, otherwise) {
  const rows = Object.entries(counts).map(([reason, count]) => ({ reason, count }));
  const columns = [["Reason", "reason", format.words], ["Count", "count", format.count, "number"]];
  return card(title, null, rows.length ? table(columns, rows) : empty("None", otherwise));
}

export default async function () {
  const data = await pageData("pipeline", keptDays());
  const aggregate = `odolake aggregate ${session.tenant}`;
  return {
    title: "Pipeline",
    content: [
      heading("Pipeline", "What came in, what was refused, and what it takes to keep."),
      figures({
        "Batches stored": format.count(data.totals.batches_stored ?? 0),
        Received: format.bytes(data.bytes_received),
        "Values in the lake": format.count(data.lake.values),
        "Signals on storage": format.bytes(data.lake.bytes),
      }),
      h("div.columns", {},
        reasons("Refused messages", data.refused, "The collector has taken every message."),
        reasons("Skipped values", data.skipped, "Every value was stored.")),
      card("By vehicle", dayPicker(data), data.vehicles.length
        ? table([vehicleColumn(), ...amountColumns], data.vehicles, 15)
        : empty("No data on these days", "Choose other days, or bring the tables up to date.", aggregate)),
      card("Aggregation runs", null, data.runs.length
        ? table(runColumns, data.runs, 10)
        : empty("No runs yet", "The collector aggregates as data arrives. After an import, run", aggregate)),
    ],
  };
}
