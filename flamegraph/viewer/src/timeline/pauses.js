// Marks a JVM's pauses on the timeline.

import { el } from "#viewer/ui/dom.js";
import { duration } from "#viewer/ui/format.js";

/** @import { Pause } from "#viewer/data/profile.js" */

/**
 * Of those that start in one pixel, only the longest gets a mark.
 * @param {Pause[]} pauses The longest first.
 * @param {[number, number]} window
 * @param {number} width
 */
export function pauseMarks(pauses, [from, to], width) {
  /** @type {Map<number, HTMLElement>} */
  const marks = new Map();
  for (const { startUs, lengthNs, reachingNs, cause } of pauses) {
    const left = Math.max(0, (startUs - from) / (to - from));
    const right = Math.min(1, (startUs + lengthNs / 1000 - from) / (to - from));
    const pixel = Math.floor(left * width);
    if (right <= left || marks.has(pixel)) continue;
    const times = `Pause of ${duration(lengthNs)}, ${duration(reachingNs)} of it to safepoint`;
    const mark = el("span", { className: "pause", title: `${times}\n${cause}`.trim() });
    mark.style.left = `${100 * left}%`;
    mark.style.width = `${100 * (right - left)}%`;
    marks.set(pixel, mark);
  }
  return [...marks.values()];
}
