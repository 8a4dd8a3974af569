// Each thread's stacks from left to right as they were sampled. Time in which a thread has no
// samples takes no room.

import { FlameGraph, Frame, selectedByGroup } from "#viewer/flame/graph.js";

/** @import { Profile } from "#viewer/data/profile.js" */
/** @import { Grouping } from "#viewer/data/grouping.js" */

export class TimeOrderGraph extends FlameGraph {
  isHeaviestFirst = false;

  /**
   * @param {Profile} profile
   * @param {Float64Array} weights Of each sample.
   * @param {Grouping | null} threads
   * @param {boolean} byLine
   */
  constructor(profile, weights, threads, byLine) {
    const { timeUs } = profile.samples;
    const { order, first } = selectedByGroup(weights, threads);
    for (let group = 0; group + 1 < first.length; group++) {
      order.subarray(first[group], first[group + 1]).sort((a, b) => timeUs[a] - timeUs[b]);
    }
    super(profile, weights, threads, false, byLine, { order, first });
  }

  /** A call ends with the first sample that is not in it. @param {Frame} frame */
  childrenOf(frame) {
    if (frame.children) return frame.children;
    const { parent, end } = this.profile.tree;
    const { spans } = frame;
    /** @type {Frame[]} */
    const children = [];
    let openKey = -1;
    for (let span = 0; span < spans.length; span += 3) {
      const node = spans[span];
      let callee = node;
      for (let i = spans[span + 1]; i < spans[span + 2]; i++) {
        const innermost = this.nodes[i];
        if (innermost === node) {
          openKey = -1;
          continue;
        }
        if (callee === node || innermost < callee || innermost >= end[callee]) {
          for (callee = innermost; parent[callee] !== node; ) callee = parent[callee];
        }
        if (this.keyOf(callee) !== openKey) {
          openKey = this.keyOf(callee);
          const child = this.named(new Frame(frame, i), callee);
          child.start = frame.start + this.before[i] - this.before[spans[1]];
          children.push(child);
        }
        this.addSpan(children[children.length - 1], callee, i, i + 1);
      }
    }
    return (frame.children = children);
  }

  /** The times of a frame's first and last sample. @param {Frame} frame */
  timesOf({ spans }) {
    const { timeUs } = this.profile.samples;
    return [spans[1], spans[spans.length - 1] - 1].map((i) => timeUs[this.order[i]]);
  }
}
