// The slowest spans. Each opens as its thread's stacks in the order of time.

import { spellRange } from "#viewer/data/filter.js";
import { changeDetector } from "#viewer/memo.js";
import { byId, el, onKeys, withBar } from "#viewer/ui/dom.js";
import { duration } from "#viewer/ui/format.js";
import { VirtualList } from "#viewer/ui/list.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Span } from "#viewer/data/profile.js" */

const ROW_HEIGHT = 38;

/** @param {Analysis} analysis */
export function startSlowest(analysis) {
  const { whole, store } = analysis;
  const spans = whole.slowest;
  const list = new VirtualList(byId("slowest"), ROW_HEIGHT);
  // Only the wall clock has all of a span's time.
  const event = whole.events.some(({ name }) => name === "wall") ? { event: "wall" } : {};
  const current = () => spans.findIndex((span) => rangeOf(span) === store.state.range);
  /** @param {number} index */
  const open = (index) => {
    const span = spans[index];
    if (span === undefined) return;
    // No track has the id `none`, so a thread without samples shows nothing.
    const threads = span.threads.map((thread) => `t${thread}`).join(".") || "none";
    const range = rangeOf(span);
    store.set({ ...event, range, window: range, threads, idle: true, view: "time", zoom: "" });
    list.reveal(index);
  };
  onKeys(byId("slowest"), {
    ArrowUp: () => open(current() - 1),
    ArrowDown: () => open(current() + 1),
  });

  const changed = changeDetector();
  store.subscribe(() => {
    const isShown = store.state.table && analysis.list === "slowest";
    byId("slowest-list").hidden = !isShown;
    if (!isShown || !changed(current())) return;
    list.show(spans.length, (index) => {
      const { name, threads, startUs, lengthNs } = spans[index];
      const thread = threads.length > 0 ? `on ${whole.threads[threads[0]].name}` : "no samples";
      const length = withBar(el("span", "share", duration(lengthNs)), lengthNs / spans[0].lengthNs);
      const row = el(
        "div",
        "function own",
        length,
        el("span", { className: "name", title: name }, name),
        el("span", "doing", `at ${(startUs / 1e6).toFixed(3)} s, ${thread}`),
      );
      row.role = "option";
      row.ariaSelected = String(index === current());
      row.onclick = () => open(index);
      return row;
    });
  });
}

/** @param {Span} span */
function rangeOf({ startUs, lengthNs }) {
  return spellRange(startUs, startUs + Math.max(1, lengthNs / 1000));
}
