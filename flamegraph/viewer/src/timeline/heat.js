// The sub-second heat map: a column for each second, with its milliseconds from the top down. What
// happens at a steady rate makes a band or a slope.

import { parseRange, threadMask } from "#viewer/data/filter.js";
import { changeDetector, memo } from "#viewer/memo.js";
import { blankCanvas, byId } from "#viewer/ui/dom.js";
import { isClock } from "#viewer/ui/format.js";
import { currentTheme, themeColor } from "#viewer/ui/theme.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Matches } from "#viewer/data/search.js" */
/** @import { Tracks } from "#viewer/timeline/tracks.js" */

const SECOND = 1e6;
const ROWS = 50;
const ROW_HEIGHT = 3;
const ROW_US = SECOND / ROWS;
// Beyond about a day the cells would not fit in memory.
const MOST_SECONDS = 100_000;

/**
 * The cell under a pointer.
 * @param {Analysis} analysis
 * @param {MouseEvent} pointer
 * @returns {[number, number]}
 */
export function cellAt({ timeWindow: [from, to] }, pointer) {
  const { left, top, width } = byId("heat-canvas").getBoundingClientRect();
  const time = from + Math.min(0.9999, Math.max(0, (pointer.clientX - left) / width)) * (to - from);
  const row = Math.min(ROWS - 1, Math.max(0, Math.floor((pointer.clientY - top) / ROW_HEIGHT)));
  const start = Math.floor(time / SECOND) * SECOND + row * ROW_US;
  return [start, start + ROW_US];
}

/** @param {Analysis} analysis @param {() => Tracks} tracks */
export function startHeatMap(analysis, tracks) {
  const { store } = analysis;
  const canvas = /** @type {HTMLCanvasElement} */ (byId("heat-canvas"));
  const cellsOf = memo(cells);
  const changed = changeDetector();
  canvas.onmousemove = (pointer) => (canvas.title = `${cellAt(analysis, pointer)[0] / SECOND} s`);
  store.subscribe(() => {
    const { heat, threads, range } = store.state;
    byId("heat").hidden = !heat;
    byId("tracks").hidden = heat;
    if (!heat) return;
    const { matches, timeWindow, event } = analysis;
    const [from, to] = timeWindow;
    const first = Math.floor(from / SECOND);
    const seconds = Math.min(MOST_SECONDS, Math.ceil(to / SECOND) - first);
    const weights = cellsOf(tracks(), threads, matches, first, seconds);
    const width = byId("overview").clientWidth;
    if (!changed(weights, from, to, range, width, currentTheme(store))) return;
    byId("heat-subject").textContent = matches
      ? "Matches"
      : isClock(event)
        ? "Running"
        : event.name;

    // Where a second is narrower than two pixels, several share a column.
    const perColumn = Math.ceil((2 * seconds) / Math.max(2, width));
    const columns = new Float64Array(Math.ceil(seconds / perColumn) * ROWS);
    weights.forEach((weight, cell) => {
      columns[Math.floor(cell / ROWS / perColumn) * ROWS + (cell % ROWS)] += weight;
    });
    const peak = columns.reduce((most, weight) => Math.max(most, weight), 0);
    const [start, end] = parseRange(range) ?? [0, Infinity];
    const [hot, cold] = [matches ? "trail" : "hot", "muted"].map(themeColor);
    const context = blankCanvas(canvas, width, ROWS * ROW_HEIGHT);
    /** @param {number} second */
    const x = (second) => Math.round(((second * SECOND - from) / (to - from)) * width);
    columns.forEach((weight, cell) => {
      if (weight === 0) return;
      const [second, row] = [first + Math.floor(cell / ROWS) * perColumn, cell % ROWS];
      const time = second * SECOND + row * ROW_US;
      context.fillStyle = time + ROW_US > start && time < end ? hot : cold;
      context.globalAlpha = 0.1 + (0.9 * weight) / peak;
      context.fillRect(x(second), row * ROW_HEIGHT, x(second + perColumn) - x(second), ROW_HEIGHT);
    });
  });
}

/**
 * A clock's sleeping time is left out: with it, every moment weighs the same.
 * @param {Tracks} tracks
 * @param {string} threads
 * @param {Matches | null} matches
 * @param {number} first The first second.
 * @param {number} seconds
 */
function cells(tracks, threads, matches, first, seconds) {
  const mask = threadMask(tracks.profile, threads);
  const selected = tracks.threads.filter((thread) => mask[thread]);
  const bins = tracks.bins(
    selected,
    [first * SECOND, (first + seconds) * SECOND],
    seconds * ROWS,
    matches,
  );
  return matches ? bins.matching : isClock(tracks.event) ? bins.running : bins.all;
}
