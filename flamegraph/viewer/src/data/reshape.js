// Profiles with fewer frames or samples: own code alone, and what focusing, merging and dropping
// leave. All views work on the result as on a profile that was recorded so.

import { IDLE, ITSELF, NOT_CODE } from "#viewer/data/profile.js";
import { countingOrder } from "#viewer/data/sorting.js";
import { buildTree } from "#viewer/data/tree.js";

/** @import { Profile, Samples } from "#viewer/data/profile.js" */

/**
 * @typedef {object} Step
 * @property {"subtree" | "focus" | "merge" | "drop"} kind
 * @property {number[]} names One function, or for a subtree all from the root to it.
 */

/** @type {Step["kind"][]} */
const KINDS = ["subtree", "focus", "merge", "drop"];
const DROPPED = -1;

/** @param {string} steps As in the URL: `s1.2_m3`. @param {Profile} profile @returns {Step[]} */
export function parseSteps(steps, profile) {
  return steps.split("_").flatMap((step) => {
    const kind = KINDS.find((kind) => kind[0] === step[0]);
    const names = step
      .slice(1)
      .split(".")
      .map((name) => parseInt(name, 36));
    return kind && names.every((name) => name in profile.names) ? [{ kind, names }] : [];
  });
}

/** @param {Step[]} steps */
export function spellSteps(steps) {
  return steps
    .map(({ kind, names }) => kind[0] + names.map((n) => n.toString(36)).join("."))
    .join("_");
}

/**
 * Each stack keeps its own frames, and ends in what the last was doing.
 * @param {Profile} profile
 */
export function ownCodeOnly(profile) {
  const { places, tree, samples, activities, standIns } = profile;
  const growth = new Growth(profile, (node) => places.own[tree.place[node]] === 1);
  const [noOwnCode, idle] = standIns;
  return growth.finish((sample) => {
    const stack = growth.stackOfNode[samples.node[sample]];
    const activity = samples.activity[sample];
    const { place, color, hasOwner } = activities[activity];
    if (activity === IDLE) return growth.leaf(stack, idle, NOT_CODE);
    if (activity === ITSELF) return stack;
    return growth.leaf(hasOwner ? stack : growth.leaf(0, noOwnCode, NOT_CODE), place, color);
  });
}

/** @param {Profile} profile @param {string} steps */
export function applySteps(profile, steps) {
  return parseSteps(steps, profile).reduce(applyStep, profile);
}

/** @param {Profile} profile @param {Step} step @returns {Profile} */
function applyStep(profile, { kind, names }) {
  const { places, tree, samples } = profile;
  // How many of the names each node's path has met. A subtree's must come first, without a gap.
  const met = new Int32Array(tree.place.length);
  for (let node = 1; node < met.length; node++) {
    const above = met[tree.parent[node]];
    if (above < 0 || above === names.length) met[node] = above;
    else if (places.name[tree.place[node]] === names[above]) met[node] = above + 1;
    else met[node] = kind === "subtree" ? -1 : 0;
  }
  /** @param {number} node */
  const isInside = (node) => met[node] === names.length;
  /** @param {number} node */
  const isWanted = (node) => kind === "merge" || isInside(node) === (kind !== "drop");
  const growth = new Growth(profile, (node) =>
    kind === "merge" ? places.name[tree.place[node]] !== names[0] : isWanted(node),
  );
  return growth.finish((sample) => {
    const node = samples.node[sample];
    return isWanted(node) ? growth.stackOfNode[node] : DROPPED;
  });
}

/** A new tree, as stacks of one frame each. Stack 0 is empty. */
class Growth {
  #caller = [0];
  #place = [0];
  #color = [0];
  /** @type {Map<number, number>} */
  #leaves = new Map();

  /** @param {Profile} profile @param {(node: number) => boolean} keeps */
  constructor(profile, keeps) {
    const { parent, place, color } = profile.tree;
    this.profile = profile;
    /** For each old node, the stack of the frames that are kept up to it. */
    this.stackOfNode = new Int32Array(parent.length);
    for (let node = 1; node < parent.length; node++) {
      const above = this.stackOfNode[parent[node]];
      this.stackOfNode[node] = keeps(node) ? this.#add(above, place[node], color[node]) : above;
    }
  }

  /** @param {number} caller @param {number} place @param {number} color */
  #add(caller, place, color) {
    this.#place.push(place);
    this.#color.push(color);
    return this.#caller.push(caller) - 1;
  }

  /**
   * A frame that no old node has.
   * @param {number} caller
   * @param {number} place
   * @param {number} color
   */
  leaf(caller, place, color) {
    const key = caller * this.profile.places.name.length + place;
    let leaf = this.#leaves.get(key);
    if (leaf === undefined) this.#leaves.set(key, (leaf = this.#add(caller, place, color)));
    return leaf;
  }

  /** @param {(sample: number) => number} stackOf Or DROPPED. @returns {Profile} */
  finish(stackOf) {
    const { samples } = this.profile;
    const nodes = new Int32Array(samples.node.length);
    for (let i = 0; i < nodes.length; i++) nodes[i] = stackOf(i);
    const first = new Int32Array(this.#caller.length + 1).map((_, i) => i);
    const { tree, nodeOfStack } = buildTree(
      { first, place: this.#place, color: this.#color },
      { caller: Int32Array.from(this.#caller), location: first },
    );
    for (let i = 0; i < nodes.length; i++)
      if (nodes[i] !== DROPPED) nodes[i] = nodeOfStack[nodes[i]];
    const { order } = countingOrder(nodes, tree.end.length);
    const columns = Object.entries({ ...samples, node: nodes }).map(([name, column]) => {
      const copy = column.slice(0, order.length);
      for (let i = 0; i < order.length; i++) copy[i] = column[order[i]];
      return [name, copy];
    });
    return { ...this.profile, tree, samples: /** @type {Samples} */ (Object.fromEntries(columns)) };
  }
}
