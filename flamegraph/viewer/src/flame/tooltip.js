// All that is known of the frame under the pointer or the keyboard's cursor.

import { heaviestFirst } from "#viewer/data/totals.js";
import { byId, el, swatch } from "#viewer/ui/dom.js";
import { fullAmount, percent } from "#viewer/ui/format.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Frame } from "#viewer/flame/graph.js" */

const MARGIN = 8;

/**
 * @param {Analysis} analysis
 * @param {Frame} frame
 * @param {{x: number, top: number, bottom: number}} anchor In the window. It is left uncovered.
 */
export function showTooltip({ graph, event, profile }, frame, anchor) {
  /** @param {string} title @param {number} weight */
  const figure = (title, weight) => [
    el("dt", "", title),
    el("dd", "share", percent(weight, graph.root.weight)),
    el("dd", "", fullAmount(event, weight)),
  ];
  const figures = el("dl", "", ...figure("Total", frame.weight));
  const kinds = el("div", "kinds");
  if (frame.name >= 0) {
    const below = graph.childrenOf(frame).reduce((sum, child) => sum + child.weight, 0);
    if (!graph.inverted) figures.append(...figure("Self", frame.weight - below));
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
