import { download, pageData } from "../api.js";
import { faultColumns, vehicleColumn } from "../controls.js";
import { card, choices, empty, figures, h, heading, searchBox } from "../dom.js";
import * as format from "../format.js";
import { changed, go, session } from "../state.js";
import { table } from "../table.js";

const STATES = { all: "All", open: "Open", cleared: "Cleared" };
const codeColumns = [
  ["Code", "code", (code) => h("a", { href: changed({ q: code }) }, code)],
  ["Description", "description", null, "prose"],
  ["Vehicles", "vehicles", format.count, "number"],
];

export default async function ({ state = "all", q }) {
  const data = await pageData("faults", { state, q });
  const partner = session.role === "partner";
  const advice = q || state !== "all" ? "None matches these filters."
    : partner ? "The fleet's admin chooses which vehicles' faults you see."
    : "Codes appear here when a vehicle reports them over OBD-II or J1939.";
  return {
    title: "Faults",
    content: [
      heading("Faults", partner ? "Trouble codes of the vehicles granted to you." : "Trouble codes across the fleet.",
        searchBox("Code, text or vehicle", q, { onchange: ({ target }) => go({ q: target.value }) }),
        choices("State", STATES, state, (chosen) => go({ state: chosen }))),
      figures({ Open: format.count(data.open), Cleared: format.count(data.total - data.open), "Vehicles affected": format.count(data.vehicles) }),
      data.codes.length > 1 && card("Most common", null, table(codeColumns, data.codes)),
      card("Episodes", !q && download("faults", { open: { open: true, cleared: false }[state] }),
        data.total ? table([vehicleColumn(), ...faultColumns], data.faults) : empty("No faults", advice),
        data.total > data.faults.length && h("p.note", {}, `These are the first ${format.count(data.faults.length)}. Search, or download them all.`)),
    ],
  };
}
