// Draws the rows that are in view: boxes on a canvas, and labels as text above it.

import { verdict } from "#viewer/data/compare.js";
import { fitLabel } from "#viewer/flame/labels.js";
import { ROW_HEIGHT } from "#viewer/flame/layout.js";
import { changeOf } from "#viewer/flame/tooltip.js";
import { blankCanvas, byId, el } from "#viewer/ui/dom.js";
import { currentTheme, themeColor } from "#viewer/ui/theme.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Box } from "#viewer/flame/layout.js" */

const BOX_HEIGHT = ROW_HEIGHT - 1;
const LABEL_PADDING = 4;
const TRAIL_HEIGHT = 2;

/**
 * @param {Analysis} analysis
 * @param {Box[][]} rows
 * @param {number} firstDepth Of `rows[0]`.
 * @param {number} zoomDepth The frames above it are wider than they are drawn, and so are faded.
 * @param {number} width
 */
export function paint(analysis, rows, firstDepth, zoomDepth, width) {
  const { graph, matches, selected, profile, store, comparison } = analysis;
  const canvas = /** @type {HTMLCanvasElement} */ (byId("flame-canvas"));
  const context = blankCanvas(canvas, width, rows.length * ROW_HEIGHT);
  canvas.style.top = `${firstDepth * ROW_HEIGHT}px`;
  const theme = currentTheme(store);
  const matchColor = themeColor("match");
  const trailColor = themeColor("trail");
  const [grew, shrank, unchanged] = ["grew", "shrank", "unchanged"].map(themeColor);
  /** @param {Box["frame"]} frame */
  const colorOf = (frame) =>
    comparison
      ? { grew, shrank, unchanged }[verdict(changeOf(comparison, graph, frame))]
      : profile.colors[graph.colorOf(frame)][theme];
  context.strokeStyle = themeColor("text");
  const labels = document.createDocumentFragment();

  for (const { frame, left: exactLeft, right, underMatch } of rows.flat()) {
    const left = snap(exactLeft);
    const room = snap(right) - left;
    const boxWidth = room > 2.5 ? room - 1 : room;
    const top = (frame.depth - firstDepth) * ROW_HEIGHT;
    const isMatch = Boolean(matches?.names[frame.name]);
    const faded = matches ? !isMatch : frame.depth < zoomDepth;

    context.fillStyle = isMatch ? matchColor : colorOf(frame);
    context.globalAlpha = faded ? 0.35 : isMatch || comparison ? 1 : shade(frame.name);
    context.beginPath();
    context.roundRect(left, top, boxWidth, BOX_HEIGHT, boxWidth > 6 ? 2 : 0);
    context.fill();
    context.globalAlpha = 1;

    if (matches && !isMatch && !underMatch) {
      // A trail that leads to matches which are too deep or too narrow to see.
      const share = graph.matchedWeight(frame, matches) / frame.weight;
      const length = share > 0 ? Math.max(1, boxWidth * share) : 0;
      context.fillStyle = trailColor;
      context.fillRect(left, top + BOX_HEIGHT - TRAIL_HEIGHT, length, TRAIL_HEIGHT);
    }
    if (selected >= 0 && frame.name === selected) {
      context.strokeRect(left + 0.5, top + 0.5, Math.max(0, boxWidth - 1), BOX_HEIGHT - 1);
    }

    const text = fitLabel(graph, frame, boxWidth - 2 * LABEL_PADDING);
    if (text === null) continue;
    const label = el("div", faded ? "label faded" : "label", el("span", "", text[0]), text[1]);
    label.style.left = `${left}px`;
    label.style.top = `${frame.depth * ROW_HEIGHT}px`;
    label.style.width = `${boxWidth}px`;
    labels.append(label);
  }
  byId("flame-labels").replaceChildren(labels);
}

/** @param {number} x */
function snap(x) {
  return Math.round(x * devicePixelRatio) / devicePixelRatio;
}

/** Each function has a shade of its own, so that neighbours stand apart. @param {number} name */
function shade(name) {
  return 0.76 + 0.24 * (((name + 1) * 0.618034) % 1);
}
