// Selecting a stretch of time, with the pointer or the keyboard.

import { parseRange, spellRange } from "#viewer/data/filter.js";
import { byId, drag, onKeys } from "#viewer/ui/dom.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */

const LEAST_DRAG = 3;
const EDGE_REACH = 5;
const SLOW_RENDER_MS = 30;
const REST_MS = 120;

/** @param {Analysis} analysis */
export function startRangeSelection({ profile: { endUs }, store }) {
  const timeline = byId("timeline");
  const overview = byId("overview");
  const shade = byId("range");
  const current = () => parseRange(store.state.range) ?? [0, endUs];
  // A pixel is not worth more digits than these.
  const grainUs = Math.max(1, 10 ** Math.floor(Math.log10(endUs / 2000)));

  /** @param {number} a @param {number} b */
  function spell(a, b) {
    const from = Math.max(0, Math.round(Math.min(a, b) / grainUs) * grainUs);
    const to = Math.min(endUs, Math.round(Math.max(a, b) / grainUs) * grainUs);
    return from >= to || (from === 0 && to === endUs) ? "" : spellRange(from, to);
  }

  timeline.onpointerdown = (press) => {
    const { left, width } = overview.getBoundingClientRect();
    if (press.button !== 0 || press.clientX < left || press.clientX > left + width) return;
    /** @param {PointerEvent} pointer */
    const timeAt = (pointer) => ((pointer.clientX - left) / width) * endUs;
    const [from, to] = current();
    /** @param {number} edge */
    const grabs = (edge) =>
      store.state.range !== "" && Math.abs(edge - timeAt(press)) <= (EDGE_REACH / width) * endUs;
    const anchor = grabs(from) ? to : grabs(to) ? from : timeAt(press);
    let moved = false;
    let resting = 0;
    drag(timeline, press, (pointer, released) => {
      moved ||= Math.abs(pointer.clientX - press.clientX) >= LEAST_DRAG;
      const range = moved ? spell(anchor, timeAt(pointer)) : "";
      clearTimeout(resting);
      if (released) store.set({ range });
      if (released || !moved) return;
      // The shade always follows at once. In a large profile the rest waits for a pause.
      drawShade(range);
      if (store.renderMs < SLOW_RENDER_MS) store.preview({ range });
      else resting = setTimeout(() => store.preview({ range }), REST_MS);
    });
  };

  /** @param {number} shift In lengths of the range. @param {number} factor */
  function adjust(shift, factor) {
    const [from, to] = current();
    const half = Math.min(endUs, Math.max(4 * grainUs, (to - from) * factor)) / 2;
    const middle = Math.min(endUs - half, Math.max(half, (from + to) / 2 + shift * (to - from)));
    store.set({ range: spell(middle - half, middle + half) });
  }
  onKeys(overview, {
    ArrowLeft: () => adjust(-0.25, 1),
    ArrowRight: () => adjust(0.25, 1),
    ArrowUp: () => adjust(0, 2),
    ArrowDown: () => adjust(0, 0.5),
  });

  /** @param {string} range */
  function drawShade(range) {
    const [from, to] = parseRange(range) ?? [0, endUs];
    shade.hidden = parseRange(range) === null;
    shade.style.width = `${overview.clientWidth}px`;
    shade.style.setProperty("--from", `${(100 * from) / endUs}%`);
    shade.style.setProperty("--to", `${(100 * to) / endUs}%`);
  }
  store.subscribe(() => drawShade(store.state.range));
}
