// Parts that several pages share.
import { badge, h } from "./dom.js";
import * as format from "./format.js";
import { go, keptDays, link, session } from "./state.js";

export const nameOf = (row) => row.device ?? row.vehicle;

export const vehicleLink = (row) =>
  session.role === "partner" ? row.vehicle : h("a", { href: link(`vehicle/${row.vehicle}`, keptDays()) }, nameOf(row));

export const vehicleColumn = () =>
  ["Vehicle", session.role === "admin" ? "device" : "vehicle", (_, row) => vehicleLink(row)];

export function dayPicker(period) {
  const field = (name, title) => {
    // A year is a valid one from its first digit on, so typing must be let finish.
    const onchange = ({ target }) => {
      if (!target.checkValidity()) return;
      const days = { from: period.from, to: period.to, [name]: target.value };
      go(target.value && days.from > days.to ? { from: target.value, to: target.value } : days);
    };
    return h("input", { id: name, type: "date", "aria-label": title, min: "1971-01-01", value: period[name], onchange });
  };
  return h("div.row", {}, field("from", "First day"), h("span.muted", {}, "to"), field("to", "Last day"));
}

const described = (text, fault) => [
  text ?? "–",
  fault.freeze_frame && h("details", {}, h("summary", {}, "Freeze frame"),
    Object.entries(JSON.parse(fault.freeze_frame)).map(([name, value]) => h("div", {}, `${name}: ${value}`))),
];

export const faultColumns = [
  ["Code", "code", (code) => h("strong", {}, code)],
  ["State", "cleared_at", (cleared, { status }) =>
    cleared ? badge("cleared", "good") : badge(status, status === "pending" ? "warn" : "bad")],
  ["Description", "description", described, "prose"],
  ["First seen", "first_seen", format.when],
  ["Cleared", "cleared_at", format.when],
  ["Odometer", "odometer_km", format.distance, "number"],
];
