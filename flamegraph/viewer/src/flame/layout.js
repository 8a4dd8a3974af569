// Where each frame goes.

/** @import { FlameGraph, Frame } from "#viewer/flame/graph.js" */

export const ROW_HEIGHT = 19;
const NARROWEST = 0.5;

/**
 * @typedef {{frame: Frame, left: number, right: number, underMatch: boolean}} Box In pixels.
 * @typedef {{start: number, weight: number}} Window The stretch of weight that fills the width.
 */

/**
 * The boxes that are wide enough to see, row by row from the root and from left to right.
 * @param {FlameGraph} graph
 * @param {Window} window
 * @param {number} width
 * @param {number} rowLimit
 * @param {Uint8Array | undefined} matchingNames
 * @returns {Box[][]}
 */
export function layOut(graph, window, width, rowLimit, matchingNames) {
  if (graph.root.weight === 0) return [];
  const scale = width / window.weight;
  /** @type {Box[][]} */
  const rows = [[{ frame: graph.root, left: 0, right: width, underMatch: false }]];
  while (rows.length < rowLimit) {
    /** @type {Box[]} */
    const row = [];
    for (const parent of rows[rows.length - 1]) {
      const underMatch = parent.underMatch || Boolean(matchingNames?.[parent.frame.name]);
      for (const frame of graph.childrenOf(parent.frame)) {
        if (frame.weight * scale < NARROWEST && graph.isHeaviestFirst) break;
        const left = Math.max(0, (frame.start - window.start) * scale);
        const right = Math.min(width, (frame.start + frame.weight - window.start) * scale);
        if (right - left >= NARROWEST) row.push({ frame, left, right, underMatch });
      }
    }
    if (row.length === 0) break;
    rows.push(row);
  }
  return rows;
}

/**
 * A window on the way from one to another. It grows by equal factors in equal times.
 * @param {Window} from
 * @param {Window} to
 * @param {number} progress From 0 to 1.
 * @returns {Window}
 */
export function between(from, to, progress) {
  const eased = 1 - (1 - progress) ** 3;
  const weight = from.weight * (to.weight / from.weight) ** eased;
  const growth = to.weight - from.weight;
  const part = growth === 0 ? eased : (weight - from.weight) / growth;
  return { start: from.start + (to.start - from.start) * part, weight };
}
