// The flame graph's frames. A frame's children are worked out only when it is wide enough to draw,
// so the cost follows what is on the screen and not the size of the profile.

import { NATIVE_METHOD, NOT_CODE } from "#viewer/data/profile.js";
import { countingOrder, lowerBound } from "#viewer/data/sorting.js";
import { fileName } from "#viewer/ui/format.js";

/** @import { Profile } from "#viewer/data/profile.js" */
/** @import { Grouping } from "#viewer/data/grouping.js" */
/** @import { Matches } from "#viewer/data/search.js" */

export class Frame {
  weight = 0;
  /** The weight to its left. */
  start = 0;
  /** Its function, or -1 for the root and for a group. */
  name = -1;
  /** What follows the name when lines are shown. */
  suffix = "";
  /**
   * The nodes of the tree that are merged in this frame, as triples: the node, and the range of
   * the graph's samples that reach the frame through it.
   * @type {number[]}
   */
  spans = [];
  /** From left to right. @type {Frame[] | null} */
  children = null;
  color = -1;
  /** @type {{matches: Matches, weight: number} | null} */
  matched = null;

  /** @param {Frame | null} parent @param {number} key Tells it from its siblings. */
  constructor(parent, key) {
    this.parent = parent;
    this.key = key;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
  }

  /** How the URL spells a zoom to this frame. */
  get path() {
    const keys = [];
    for (let frame = /** @type {Frame} */ (this); frame.parent; frame = frame.parent) {
      keys.push(frame.key.toString(36));
    }
    return keys.reverse().join(".");
  }
}

export class FlameGraph {
  isHeaviestFirst = true;
  /** @type {{matches: Matches, before: Float64Array} | null} */
  #matched = null;

  /**
   * @param {Profile} profile
   * @param {Float64Array} weights Of each sample.
   * @param {Grouping | null} groups
   * @param {boolean} inverted
   * @param {boolean} byLine
   * @param {ReturnType<typeof selectedByGroup>} [selected] The samples in the order to draw them.
   */
  constructor(profile, weights, groups, inverted, byLine, selected) {
    this.profile = profile;
    this.groups = groups;
    this.inverted = inverted;
    this.byLine = byLine;

    const { order, first } = selected ?? selectedByGroup(weights, groups);
    this.order = order;
    /** The innermost node of each selected sample. They are sorted by group, then by this. */
    this.nodes = new Int32Array(order.length);
    /** The weight of the samples before each. */
    this.before = new Float64Array(order.length + 1);
    /** And their number. */
    this.countBefore = new Float64Array(order.length + 1);
    for (let i = 0; i < order.length; i++) {
      this.nodes[i] = profile.samples.node[order[i]];
      this.before[i + 1] = this.before[i] + weights[order[i]];
      this.countBefore[i + 1] = this.countBefore[i] + profile.samples.observations[order[i]];
    }

    this.root = new Frame(null, 0);
    this.addSpan(this.root, 0, 0, order.length);
    if (groups) {
      const children = groups.names.map((_, group) => {
        const child = new Frame(this.root, group);
        this.addSpan(child, 0, first[group], first[group + 1]);
        return child;
      });
      adopt(this.root, children.filter((child) => child.weight > 0));
    }
  }

  /** @param {Frame} frame */
  childrenOf(frame) {
    if (frame.children) return frame.children;
    /** @type {Map<number, Frame>} */
    const children = new Map();
    /** @param {number} node @param {number} low @param {number} high */
    const add = (node, low, high) => {
      const key = this.keyOf(node);
      let child = children.get(key);
      if (child === undefined) children.set(key, (child = this.named(new Frame(frame, key), node)));
      this.addSpan(child, node, low, high);
    };
    const { spans } = frame;
    for (let i = 0; i < spans.length; i += 3) {
      if (this.inverted) this.#eachCaller(spans[i], spans[i + 1], spans[i + 2], add);
      else this.#eachCallee(spans[i], spans[i + 1], spans[i + 2], add);
    }
    return adopt(frame, [...children.values()]);
  }

  /** Nodes with equal keys are one frame if they have one parent. @param {number} node */
  keyOf(node) {
    const place = this.profile.tree.place[node];
    return this.byLine ? place : this.profile.places.name[place];
  }

  /** @param {Frame} frame @param {number} node */
  named(frame, node) {
    const place = this.profile.tree.place[node];
    frame.name = this.profile.places.name[place];
    if (this.byLine) frame.suffix = lineSuffix(this.profile, place);
    return frame;
  }

  /** How many samples were taken in a frame. @param {Frame} frame */
  samplesOf({ spans }) {
    let count = 0;
    for (let i = 0; i < spans.length; i += 3) {
      count += this.countBefore[spans[i + 2]] - this.countBefore[spans[i + 1]];
    }
    return count;
  }

  /** The frame at a path, or the deepest on the way to it that has samples. @param {string} path */
  find(path) {
    let frame = this.root;
    if (path === "") return frame;
    for (const key of path.split(".").map((key) => parseInt(key, 36))) {
      const child = this.childrenOf(frame).find((child) => child.key === key);
      if (child === undefined) break;
      frame = child;
    }
    return frame;
  }

  /** @param {Frame} frame */
  nameOf(frame) {
    if (frame.name >= 0) return this.profile.names[frame.name];
    return frame.parent && this.groups ? this.groups.names[frame.key] : "all";
  }

  /** A frame's weight in each colour: one method may run in several tiers. @param {Frame} frame */
  weightByColor({ spans }) {
    const weights = new Float64Array(this.profile.colors.length);
    for (let i = 0; i < spans.length; i += 3) {
      const color = spans[i] === 0 ? NOT_CODE : this.profile.tree.color[spans[i]];
      weights[color] += this.before[spans[i + 2]] - this.before[spans[i + 1]];
    }
    return weights;
  }

  /** @param {Frame} frame */
  colorOf(frame) {
    if (frame.color < 0) {
      const weights = this.weightByColor(frame);
      frame.color = weights.indexOf(Math.max(...weights));
    }
    return frame.color;
  }

  /** The weight of a frame's samples that match. @param {Frame} frame @param {Matches} matches */
  matchedWeight(frame, matches) {
    if (frame.matched?.matches !== matches) {
      const before = this.#matchedBefore(matches);
      let weight = 0;
      for (let i = 0; i < frame.spans.length; i += 3) {
        weight += before[frame.spans[i + 2]] - before[frame.spans[i + 1]];
      }
      frame.matched = { matches, weight };
    }
    return frame.matched.weight;
  }

  /** @param {Matches} matches */
  #matchedBefore(matches) {
    if (this.#matched?.matches !== matches) {
      const before = new Float64Array(this.before.length);
      for (let i = 0; i < this.nodes.length; i++) {
        const weight = this.before[i + 1] - this.before[i];
        before[i + 1] = before[i] + matches.stacks[this.nodes[i]] * weight;
      }
      this.#matched = { matches, before };
    }
    return this.#matched.before;
  }

  /** @param {Frame} frame @param {number} node @param {number} low @param {number} high */
  addSpan(frame, node, low, high) {
    const { spans } = frame;
    frame.weight += this.before[high] - this.before[low];
    const last = spans.length - 1;
    if (last > 0 && spans[last] === low && spans[last - 2] === node) spans[last] = high;
    else spans.push(node, low, high);
  }

  /**
   * @typedef {(node: number, low: number, high: number) => void} SpanVisitor
   * @type {(node: number, low: number, high: number, visit: SpanVisitor) => void}
   */
  #eachCallee = (node, low, high, visit) => {
    const { nodes } = this;
    const { end } = this.profile.tree;
    if (nodes[low] === node) low = lowerBound(nodes, node + 1, low, high);
    for (let callee = node + 1; low < high; ) {
      while (end[callee] <= nodes[low]) callee = end[callee];
      const next = nodes[high - 1] < end[callee] ? high : lowerBound(nodes, end[callee], low, high);
      visit(callee, low, next);
      low = next;
    }
  };

  /** @type {(node: number, low: number, high: number, visit: SpanVisitor) => void} */
  #eachCaller = (node, low, high, visit) => {
    if (node === 0) {
      for (let i = low; i < high; i++) if (this.nodes[i] !== 0) visit(this.nodes[i], i, i + 1);
    } else if (this.profile.tree.parent[node] !== 0) {
      visit(this.profile.tree.parent[node], low, high);
    }
  };
}

/** @param {Float64Array} weights @param {Grouping | null} groups */
export function selectedByGroup(weights, groups) {
  const numbers = new Int32Array(weights.length);
  if (groups === null) {
    let count = 0;
    for (let i = 0; i < weights.length; i++) if (weights[i] > 0) numbers[count++] = i;
    return { order: numbers.subarray(0, count), first: Int32Array.of(0, count) };
  }
  for (let i = 0; i < weights.length; i++) {
    numbers[i] = weights[i] > 0 ? groups.groupOf[groups.column[i]] : -1;
  }
  return countingOrder(numbers, groups.names.length);
}

/** @param {Frame} frame @param {Frame[]} children */
function adopt(frame, children) {
  frame.children = children.sort((a, b) => b.weight - a.weight || a.key - b.key);
  let start = frame.start;
  for (const child of children) {
    child.start = start;
    start += child.weight;
  }
  return children;
}

/** @param {Profile} profile @param {number} place */
function lineSuffix({ places, files }, place) {
  const line = places.line[place];
  const file = fileName(files[places.file[place]].path);
  if (line === NATIVE_METHOD) return " (Native Method)";
  if (line > 0) return ` (${file}:${line})`;
  return file ? ` (${file})` : "";
}
