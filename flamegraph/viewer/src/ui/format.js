// Numbers as people read them.

/** @import { Difference } from "#viewer/data/compare.js" */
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

/**
 * An exact half goes to the even digit, as in the text report. `toFixed` would round it up.
 * @param {number} value Not negative.
 * @param {number} decimals
 */
function fixed(value, decimals) {
  const isEvenAndAHalf = /[02468]\.?50{20}$/.test(value.toFixed(decimals + 21));
  return (isEvenAndAHalf ? value - 10 ** -(decimals + 1) : value).toFixed(decimals);
}

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  if (part === 0) return "0%";
  if (part === whole) return "100%";
  const share = (part / whole) * 100;
  if (share < 0.005) return "<0.01%";
  // Only everything is 100%.
  if (part < whole && share >= 99.95) return ">99.9%";
  return `${fixed(share, share < 0.995 ? 2 : 1)}%`;
}

/** @param {number} ns */
export function duration(ns) {
  return scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
}

/** @param {number} size */
export function bytes(size) {
  return scaled(size, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
}

/** @param {number[]} span In microseconds. */
export function timeRange(span) {
  return span.map((us) => `${us / 1e6} s`).join(" to ");
}

/** `+5.0% ±2.3 *`, as `diff` writes it. @param {Difference} difference */
export function difference({ change, margin, isSignificant }) {
  if (change === 0 && !margin) return "";
  const error = margin === null ? "" : ` ±${(100 * margin).toFixed(1)}`;
  const size = `${change < 0 ? "-" : "+"}${Math.abs(100 * change).toFixed(1)}%`;
  return `${size}${error}${isSignificant ? " *" : ""}`;
}

/** @param {number} value @param {number} step @param {string[]} units */
function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step - 0.5 && unit < units.length - 1; unit++) value /= step;
  return `${Number(fixed(value, Number(value < 100) + Number(value < 10)))} ${units[unit]}`;
}

/** Whether an event is sampled at a fixed interval of time. @param {ProfileEvent} event */
export function isClock(event) {
  return event.unit === "nanoseconds" && event.period > 1;
}

/** A weight in its event's unit: `1.2 s`, `3 MiB`. @param {ProfileEvent} event @param {number} w */
export function measure(event, w) {
  const value = w * event.period;
  if (event.unit === "nanoseconds") return duration(value);
  if (event.unit === "bytes") return bytes(value);
  return count(value);
}

/**
 * A weight in full: `120 samples, 1.2 s`. It is no number of samples: one may weigh much.
 * @param {ProfileEvent} event
 * @param {number} weight
 * @param {number} [samples]
 */
export function fullAmount(event, weight, samples) {
  const noun = event.unit === "count" && event.name !== "samples" ? ` ${event.name}` : "";
  const amount = measure(event, weight) + noun;
  if (samples === undefined || !event.isCounted) return amount;
  const taken = counted(samples, "sample");
  return amount === count(samples) ? taken : `${taken}, ${amount}`;
}

/** A process or a thread with its id. @param {{frame: string}} subject */
export function fullName({ frame }) {
  return frame.slice(1, -1);
}

/** @param {string} path */
export function fileName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}
