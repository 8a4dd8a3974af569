// All that is known of the frame under the pointer or the keyboard's cursor.

import { heaviestFirst } from "#viewer/data/totals.js";
import { TimeOrderGraph } from "#viewer/flame/time-order.js";
import { byId, el, swatch } from "#viewer/ui/dom.js";
import { difference, fullAmount, percent, timeRange } from "#viewer/ui/format.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Comparison } from "#viewer/data/compare.js" */
/** @import { FlameGraph, Frame } from "#viewer/flame/graph.js" */

const MARGIN = 8;

/**
 * That of its line, or else of its function.
 * @param {Comparison} comparison
 * @param {FlameGraph} graph
 * @param {Frame} frame
 */
export function changeOf({ byName }, graph, frame) {
  const name = graph.nameOf(frame);
  return byName.get(name + frame.suffix) ?? byName.get(name);
}

/**
 * @param {Analysis} analysis
 * @param {Frame} frame
 * @param {{x: number, top: number, bottom: number}} anchor In the window. It is left uncovered.
 */
export function showTooltip({ graph, event, profile, comparison }, frame, anchor) {
  /** @param {string} title @param {number} weight @param {number} samples */
  const figure = (title, weight, samples) => [
    el("dt", "", title),
    el("dd", "share", percent(weight, graph.root.weight)),
    el("dd", "", fullAmount(event, weight, samples)),
  ];
  /** @param {string} title @param {string} text */
  const remark = (title, text) => [el("dt", "", title), el("dd", "remark", text)];
  const figures = el("dl", "", ...figure("Total", frame.weight, graph.samplesOf(frame)));
  const kinds = el("div", "kinds");
  if (frame.name >= 0) {
    const children = graph.childrenOf(frame);
    const self = children.reduce((rest, child) => rest - child.weight, frame.weight);
    const samples = children.reduce(
      (rest, it) => rest - graph.samplesOf(it),
      graph.samplesOf(frame),
    );
    if (!graph.inverted) figures.append(...figure("Self", self, samples));
    if (graph instanceof TimeOrderGraph)
      figures.append(...remark("Sampled", timeRange(graph.timesOf(frame))));
    const change = comparison && changeOf(comparison, graph, frame);
    if (change) {
      const text = `self ${difference(change.self)}, total ${difference(change.total)}`;
      figures.append(...remark("Function", text));
    }
    const weights = graph.weightByColor(frame);
    for (const color of heaviestFirst(weights)) {
      const share = weights[color] < frame.weight ? percent(weights[color], frame.weight) : "";
      kinds.append(el("span", "", swatch(color), `${profile.colors[color].label} ${share}`));
    }
  }

  const tooltip = byId("tooltip");
  tooltip.replaceChildren(el("p", "", graph.nameOf(frame) + frame.suffix), figures, kinds);
  tooltip.hidden = false;
  const { offsetWidth, offsetHeight } = tooltip;
  const left = Math.max(MARGIN, Math.min(anchor.x + MARGIN, innerWidth - offsetWidth - MARGIN));
  const fitsBelow = anchor.bottom + offsetHeight + 2 * MARGIN < innerHeight;
  const top = fitsBelow ? anchor.bottom + MARGIN : anchor.top - offsetHeight - MARGIN;
  tooltip.style.translate = `${Math.round(left)}px ${Math.round(top)}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
