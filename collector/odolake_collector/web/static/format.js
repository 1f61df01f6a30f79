// Numbers in the chosen units, and times in the tenant's zone. What is not known stays null.
import { remembered, session } from "./state.js";

const KM_A_MILE = 1.609344;
const known = (show) => (value) => (value == null ? null : show(value));

export const units = () =>
  remembered.get("units") === "mi"
    ? { distance: "mi", speed: "mph", perKm: 1 / KM_A_MILE }
    : { distance: "km", speed: "km/h", perKm: 1 };

const fixed = (value, digits) =>
  value.toLocaleString(undefined, { minimumFractionDigits: digits, maximumFractionDigits: digits });

export const count = known((value) => fixed(value, 0));
export const distance = known((km) => `${fixed(km * units().perKm, km < 1000 ? 1 : 0)} ${units().distance}`);
export const speed = known((kmh) => `${fixed(kmh * units().perKm, 0)} ${units().speed}`);
export const litres = known((value) => `${fixed(value, 1)} L`);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());

export const duration = known((seconds) => {
  const minutes = Math.round(seconds / 60);
  if (seconds < 59.5) return `${Math.round(seconds)} s`;
  return minutes < 60 ? `${minutes} min` : `${count(Math.floor(minutes / 60))} h ${minutes % 60} min`;
});

export const bytes = known((size) => {
  const power = Math.min(Math.floor(Math.log10(Math.max(size, 1)) / 3), 4);
  return `${fixed(size / 1000 ** power, power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
});

const inZone = (options) =>
  known((time) => new Date(time).toLocaleString(undefined, { timeZone: session.timezone, ...options }));
export const when = inZone({ dateStyle: "medium", timeStyle: "short" });
export const clock = inZone({ timeStyle: "medium" });
export const days = ({ from, to }) =>
  new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeZone: "UTC" }).formatRange(new Date(from), new Date(to));

export const ago = known((time) => {
  const minutes = (Date.now() - new Date(time)) / 60_000;
  if (minutes < 1) return "just now";
  const [size, unit] = minutes < 60 ? [1, "minute"] : minutes < 2880 ? [60, "hour"] : [1440, "day"];
  return new Intl.RelativeTimeFormat("en").format(-Math.floor(minutes / size), unit);
});

// Plotly knows no zones, so it is given what the tenant's clocks showed.
export function wallTimes(timesMs) {
  const zone = new Intl.DateTimeFormat("en", { timeZone: session.timezone, timeZoneName: "longOffset" });
  const offsets = new Map();
  return timesMs.map((ms) => {
    const quarter = Math.floor(ms / 900_000);
    if (!offsets.has(quarter)) {
      const [, sign, hours = 0, minutes = 0] = zone.format(ms).match(/GMT(?:([+-])(\d+):(\d+))?/);
      offsets.set(quarter, (sign === "-" ? -60_000 : 60_000) * (hours * 60 + Number(minutes)));
    }
    return new Date(ms + offsets.get(quarter)).toISOString().slice(0, -1);
  });
}
