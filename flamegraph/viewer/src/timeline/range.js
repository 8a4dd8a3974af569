// Selecting a stretch of time, with the pointer or the keyboard, and keeping one as a baseline.

import { parseRange, spellRange } from "#viewer/data/filter.js";
import { changeDetector } from "#viewer/memo.js";
import { cellAt } from "#viewer/timeline/heat.js";
import { byId, chip, drag, onKeys } from "#viewer/ui/dom.js";
import { timeRange } from "#viewer/ui/format.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */

const LEAST_DRAG = 3;
const EDGE_REACH = 5;
const SLOW_RENDER_MS = 30;
const REST_MS = 120;

/** Makes the range the baseline, which the next one is compared with. @param {Analysis} analysis */
export function setBaseline({ store }) {
  const { range } = store.state;
  if (range !== "") store.set({ baseline: range, range: "", list: "changes", table: true });
}

/** @param {Analysis} analysis */
export function startRangeSelection(analysis) {
  const { whole, store } = analysis;
  const timeline = byId("timeline");
  const overview = byId("overview");
  const current = () => parseRange(store.state.range) ?? analysis.timeWindow;

  /** A pixel is not worth more digits than these. */
  function grainUs() {
    const [start, end] = analysis.timeWindow;
    return Math.max(1, 10 ** Math.floor(Math.log10((end - start) / 2000)));
  }

  /** @param {number} a @param {number} b */
  function spell(a, b) {
    const from = Math.max(0, Math.round(Math.min(a, b) / grainUs()) * grainUs());
    const to = Math.min(whole.endUs, Math.round(Math.max(a, b) / grainUs()) * grainUs());
    return from >= to || (from === 0 && to === whole.endUs) ? "" : spellRange(from, to);
  }

  /** @param {PointerEvent} press @returns {(pointer: PointerEvent) => string} */
  function rangeFrom(press) {
    if (press.target === byId("heat-canvas")) {
      return (pointer) => {
        const edges = [press, pointer].flatMap((it) => cellAt(analysis, it));
        return spellRange(Math.min(...edges), Math.max(...edges));
      };
    }
    const { left, width } = overview.getBoundingClientRect();
    const [start, end] = analysis.timeWindow;
    /** @param {PointerEvent} pointer */
    const timeAt = (pointer) =>
      start + Math.min(1, Math.max(0, (pointer.clientX - left) / width)) * (end - start);
    const [from, to] = current();
    const reach = (EDGE_REACH / width) * (end - start);
    /** @param {number} edge */
    const grabs = (edge) => store.state.range !== "" && Math.abs(edge - timeAt(press)) <= reach;
    const anchor = grabs(from) ? to : grabs(to) ? from : timeAt(press);
    return (pointer) => spell(anchor, timeAt(pointer));
  }

  timeline.onpointerdown = (press) => {
    const { left, right } = overview.getBoundingClientRect();
    if (press.button !== 0 || press.clientX < left || press.clientX > right) return;
    const rangeTo = rangeFrom(press);
    let moved = false;
    let resting = 0;
    drag(timeline, press, (pointer, released) => {
      const distance = Math.hypot(pointer.clientX - press.clientX, pointer.clientY - press.clientY);
      moved ||= distance >= LEAST_DRAG;
      const range = moved ? rangeTo(pointer) : "";
      clearTimeout(resting);
      if (released) store.set({ range });
      if (released || !moved) return;
      // The shade always follows at once. In a large profile the rest waits for a pause.
      drawBand("range", range);
      if (store.renderMs < SLOW_RENDER_MS) store.preview({ range });
      else resting = setTimeout(() => store.preview({ range }), REST_MS);
    });
  };

  /** @param {number} shift In lengths of the range. @param {number} factor */
  function adjust(shift, factor) {
    const [from, to] = current();
    const half = Math.min(whole.endUs, Math.max(4 * grainUs(), (to - from) * factor)) / 2;
    const wanted = (from + to) / 2 + shift * (to - from);
    const middle = Math.min(whole.endUs - half, Math.max(half, wanted));
    store.set({ range: spell(middle - half, middle + half) });
  }
  onKeys(overview, {
    ArrowLeft: () => adjust(-0.25, 1),
    ArrowRight: () => adjust(0.25, 1),
    ArrowUp: () => adjust(0, 2),
    ArrowDown: () => adjust(0, 0.5),
  });

  /** @param {string} id @param {string} range */
  function drawBand(id, range) {
    const band = byId(id);
    const [start, end] = analysis.timeWindow;
    const [from, to] = parseRange(range) ?? [start, end];
    band.hidden = parseRange(range) === null;
    band.style.width = `${overview.clientWidth}px`;
    band.style.setProperty("--from", `${(100 * (from - start)) / (end - start)}%`);
    band.style.setProperty("--to", `${(100 * (to - start)) / (end - start)}%`);
  }

  byId("set-baseline").onclick = () => setBaseline(analysis);
  const changed = changeDetector();
  store.subscribe(() => {
    const { range, baseline } = store.state;
    drawBand("range", range);
    drawBand("baseline", baseline);
    byId("set-baseline").hidden = range === "" || baseline !== "";
    if (!changed(baseline)) return;
    const span = parseRange(baseline);
    const forget = () => store.set({ baseline: "", list: whole.opening.list });
    const chips = span
      ? [chip(`Baseline: ${timeRange(span)}`, "What ranges are compared with", forget)]
      : [];
    byId("baseline-chip").replaceChildren(...chips);
  });
}
