// The selected function: its weight, its callers and its callees.

import { heaviestFirst } from "#viewer/data/totals.js";
import { changeDetector } from "#viewer/memo.js";
import { functionRow } from "#viewer/panels/functions.js";
import { byId, el, onKeys } from "#viewer/ui/dom.js";
import { count, fullAmount, percent } from "#viewer/ui/format.js";
import { VirtualList } from "#viewer/ui/list.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */

const ROW_HEIGHT = 22;

/** @param {Analysis} analysis */
export function startNeighbors(analysis) {
  const { whole: profile, store } = analysis;
  const showCallers = neighborList(analysis, "callers");
  const showCallees = neighborList(analysis, "callees");
  const changed = changeDetector();
  byId("deselect").onclick = () => store.set({ function: "", source: false });

  store.subscribe(() => {
    const around = store.state.table ? analysis.aroundSelected : null;
    if (!changed(around)) return;
    byId("neighbors").hidden = around === null;
    if (around === null) return;
    const { selected, byFunction, totals, event } = analysis;
    /** @param {string} title @param {number} weight */
    const figure = (title, weight) =>
      el(
        "span",
        { title: fullAmount(event, weight) },
        `${title} `,
        el("b", "", percent(weight, totals.weight)),
      );
    byId("selected-name").textContent = byId("selected-name").title = profile.names[selected];
    byId("selected-figures").replaceChildren(
      figure("Self", byFunction.self[selected]),
      figure("Total", byFunction.total[selected]),
      el("span", "", fullAmount(event, byFunction.total[selected])),
    );
    showCallers(around.callers.total);
    showCallees(around.callees.total);
  });
}

/**
 * @param {Analysis} analysis
 * @param {string} id
 * @returns {(weights: Float64Array) => void}
 */
function neighborList(analysis, id) {
  const list = new VirtualList(byId(id), ROW_HEIGHT);
  /** @type {number[]} */
  let names = [];
  /** @type {Float64Array} */
  let weights = new Float64Array();
  let cursor = -1;

  function draw() {
    list.show(names.length, (index) => {
      const row = functionRow(analysis, names[index], weights);
      row.ariaSelected = String(index === cursor);
      return row;
    });
    list.reveal(Math.max(0, cursor));
  }

  /** @param {number} step */
  function move(step) {
    cursor = Math.min(names.length - 1, Math.max(0, cursor + step));
    draw();
  }

  onKeys(list.scroller, {
    ArrowUp: () => move(-1),
    ArrowDown: () => move(1),
    Enter() {
      if (cursor >= 0) analysis.store.set({ function: analysis.profile.names[names[cursor]] });
    },
  });
  return (newWeights) => {
    weights = newWeights;
    names = heaviestFirst(weights);
    cursor = -1;
    byId(`${id}-count`).textContent = count(names.length);
    draw();
  };
}
