// Draws a track's bars, and the time axis.

import { blankCanvas, el } from "#viewer/ui/dom.js";
import { isClock } from "#viewer/ui/format.js";
import { themeColor } from "#viewer/ui/theme.js";

/** @import { ProfileEvent } from "#viewer/data/profile.js" */
/** @import { Bins } from "#viewer/timeline/tracks.js" */

const TICK_SPACING = 80;
const LOWEST_BAR = 2;

/**
 * A clock's sleeping time is paler, and lies on top of its running time. What matches the search
 * lies in front of both.
 * @param {[bins: Bins, color: string][]} layers From the back to the front.
 * @param {ProfileEvent} event
 * @param {number} ceiling The weight that fills the height.
 * @param {number} width
 * @param {number} height
 */
export function barChart(layers, event, ceiling, width, height) {
  const canvas = el("canvas", "");
  const context = blankCanvas(canvas, width, height);
  /** @param {Float64Array} bins @param {string} color @param {number} opacity */
  const drawBars = (bins, color, opacity) => {
    const step = width / bins.length;
    context.fillStyle = themeColor(color);
    context.globalAlpha = opacity;
    bins.forEach((weight, bin) => {
      if (weight === 0) return;
      const bar = Math.max(LOWEST_BAR, Math.round(Math.min(1, weight / ceiling) * (height - 3)));
      const left = Math.round(bin * step);
      context.fillRect(left, height - bar, Math.round((bin + 1) * step) - left, bar);
    });
  };
  for (const [bins, color] of layers) {
    drawBars(bins.all, color, isClock(event) ? 0.4 : 1);
    drawBars(bins.running, color, 1);
    if (color === "activity") drawBars(bins.matching, "trail", 1);
  }
  return canvas;
}

/** Marks at round times. @param {[number, number]} window @param {number} width */
export function axisTicks([from, to], width) {
  const least = ((to - from) * TICK_SPACING) / Math.max(width, TICK_SPACING);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const ticks = [];
  for (let i = Math.ceil(from / step); i * step < to - ((to - from) * 40) / width; i++) {
    const tick = el("span", "", `${Number(((i * step) / 1e6).toPrecision(10))} s`);
    tick.style.left = `${(100 * (i * step - from)) / (to - from)}%`;
    ticks.push(tick);
  }
  return ticks;
}
