// Draws a track's bars, and the time axis.

import { blankCanvas, el } from "#viewer/ui/dom.js";
import { themeColor } from "#viewer/ui/theme.js";

/** @import { Bins } from "#viewer/timeline/tracks.js" */

const TICK_SPACING = 80;

/**
 * Sleeping time is paler, and lies on top of running time.
 * @param {[bins: Bins, color: string][]} layers From the back to the front.
 * @param {number} ceiling The weight that fills the height.
 * @param {number} width
 * @param {number} height
 */
export function barChart(layers, ceiling, width, height) {
  const canvas = el("canvas", "");
  const context = blankCanvas(canvas, width, height);
  /** @param {Float64Array} bins @param {number} opacity */
  const drawBars = (bins, opacity) => {
    const step = width / bins.length;
    context.globalAlpha = opacity;
    bins.forEach((weight, bin) => {
      if (weight === 0) return;
      const bar = Math.max(1, Math.min(1, weight / ceiling) * (height - 3));
      const left = Math.round(bin * step);
      context.fillRect(left, height - bar, Math.round((bin + 1) * step) - left, bar);
    });
  };
  for (const [bins, color] of layers) {
    context.fillStyle = themeColor(color);
    drawBars(bins.all, 0.3);
    drawBars(bins.running, 1);
  }
  return canvas;
}

/** Marks at round times. @param {number} endUs @param {number} width */
export function axisTicks(endUs, width) {
  const least = (endUs * TICK_SPACING) / Math.max(width, TICK_SPACING);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const ticks = [];
  for (let i = 0; i * step < endUs * (1 - 40 / width); i++) {
    const tick = el("span", "", `${Number(((i * step) / 1e6).toPrecision(6))} s`);
    tick.style.left = `${(100 * i * step) / endUs}%`;
    ticks.push(tick);
  }
  return ticks;
}
