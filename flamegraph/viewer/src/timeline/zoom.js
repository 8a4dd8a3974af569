// Which stretch of time the timeline shows. That selects nothing: the range does.

import { parseRange, spellRange } from "#viewer/data/filter.js";
import { byId, onKeys } from "#viewer/ui/dom.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */

const SHORTEST_US = 1000;
const WHEEL_PER_DOUBLING = 200;

/** To the range, and from there back to all of the time. @param {Analysis} analysis */
export function toggleTimeZoom({ store }) {
  const { range, window } = store.state;
  store.set({ window: parseRange(range) && range !== window ? range : "" });
}

/** @param {Analysis} analysis */
export function startZoom(analysis) {
  const { store, whole } = analysis;
  const [start, end] = [whole.spanUs[0], Math.min(whole.spanUs[1], whole.endUs)];

  /**
   * @param {number} factor Of the window's length.
   * @param {number} fixed The share of its width that stays in place.
   * @param {number} shift In lengths of the window.
   */
  function adjust(factor, fixed, shift) {
    const [from, to] = analysis.timeWindow;
    const length = Math.min(end - start, Math.max(SHORTEST_US, (to - from) * factor));
    const wanted = from + (to - from) * (fixed + shift) - length * fixed;
    const left = Math.min(end - length, Math.max(start, wanted));
    store.amend({ window: length < end - start ? spellRange(left, left + length) : "" });
  }

  byId("zoom-time").onclick = () => toggleTimeZoom(analysis);
  onKeys(document.body, {
    "+": () => adjust(0.5, 0.5, 0),
    "=": () => adjust(0.5, 0.5, 0),
    "-": () => adjust(2, 0.5, 0),
    "[": () => adjust(1, 0, -0.25),
    "]": () => adjust(1, 0, 0.25),
  });
  // A pinch on a touchpad comes as the wheel with Ctrl.
  byId("timeline").onwheel = (wheel) => {
    const { left, width } = byId("overview").getBoundingClientRect();
    const sideways = wheel.shiftKey ? wheel.deltaX + wheel.deltaY : wheel.deltaX;
    if (wheel.ctrlKey || wheel.metaKey) {
      const fixed = Math.min(1, Math.max(0, (wheel.clientX - left) / width));
      adjust(2 ** (wheel.deltaY / WHEEL_PER_DOUBLING), fixed, 0);
    } else if (
      store.state.window &&
      (wheel.shiftKey || Math.abs(sideways) > Math.abs(wheel.deltaY))
    ) {
      adjust(1, 0, sideways / width);
    } else {
      return;
    }
    wheel.preventDefault();
  };
  store.subscribe(() => {
    const { range, window } = store.state;
    byId("zoom-time").hidden = range === "" && window === "";
    byId("zoom-time").textContent = range !== "" && range !== window ? "Zoom in" : "Zoom out";
  });
}
