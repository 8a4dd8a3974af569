// Numbers as people read them.

/** @import { ProfileEvent } from "#viewer/data/profile.js" */

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/** @param {number} number */
export function count(number) {
  return WHOLE.format(number);
}

/** @param {number} number @param {string} noun */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  if (part === 0) return "0%";
  if (part === whole) return "100%";
  const share = (100 * part) / whole;
  if (share < 0.005) return "<0.01%";
  // Only everything is 100%.
  if (part < whole && share >= 99.95) return ">99.9%";
  return `${share.toFixed(share < 0.995 ? 2 : 1)}%`;
}

/** @param {number} ns */
export function duration(ns) {
  if (ns < 600e9) return scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
  const minutes = Math.round(ns / 60e9);
  return minutes < 120 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @param {number} value @param {number} step @param {string[]} units */
function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; unit++) value /= step;
  return `${Number(value.toPrecision(value < 1000 ? 3 : 4))} ${units[unit]}`;
}

/** Whether an event is sampled at a fixed interval of time. @param {ProfileEvent} event */
export function isClock(event) {
  return event.unit === "nanoseconds" && event.period > 1;
}

/** A weight in its event's unit: `1.2 s`, `3 MiB`. @param {ProfileEvent} event @param {number} w */
export function measure(event, w) {
  const value = w * event.period;
  if (event.unit === "nanoseconds") return duration(value);
  if (event.unit === "bytes") return scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
  return count(value);
}

/** A weight as short as can be, for a column. @param {ProfileEvent} event @param {number} w */
export function amount(event, w) {
  return isClock(event) ? count(w) : measure(event, w);
}

/** Whether a sample stood for several intervals, as a rule. @param {ProfileEvent} event */
export function hasOverruns({ weight, lost, samples }) {
  return weight - lost > 1.1 * samples;
}

/** A weight in full: `120 samples, 1.2 s`. @param {ProfileEvent} event @param {number} w */
export function fullAmount(event, w) {
  const noun = hasOverruns(event) ? "interval" : "sample";
  if (isClock(event)) return `${counted(w, noun)}, ${measure(event, w)}`;
  return event.unit === "count" ? counted(w * event.period, "sample") : measure(event, w);
}

/** A process or a thread with its id. @param {{frame: string}} subject */
export function fullName({ frame }) {
  return frame.slice(1, -1);
}

/** @param {string} path */
export function fileName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}
