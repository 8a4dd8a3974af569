// Self and total weights of the selected samples: by function, caller, callee and line.

/** @import { Profile } from "#viewer/data/profile.js" */

/** @typedef {{self: Float64Array, total: Float64Array}} Tally */

export class Totals {
  /** @param {Profile} profile @param {Float64Array} weights Of each sample. */
  constructor(profile, weights) {
    this.profile = profile;
    const { node } = profile.samples;
    const before = new Float64Array(profile.tree.end.length + 1);
    for (let i = 0; i < weights.length; i++) before[node[i] + 1] += weights[i];
    for (let n = 1; n < before.length; n++) before[n] += before[n - 1];
    /** The weight of the samples that end in an earlier node. */
    this.before = before;
    this.weight = before[before.length - 1];
  }

  byFunction() {
    const { names, places, tree } = this.profile;
    return this.#tally(names.length, (node) => places.name[tree.place[node]]);
  }

  /** The direct callers and callees of a function, and its lines. @param {number} name */
  around(name) {
    const { names, places, tree } = this.profile;
    /** @param {number} node */
    const nameOf = (node) => (node === 0 ? -1 : places.name[tree.place[node]]);
    const { parent, place } = tree;
    return {
      callers: this.#tally(names.length, (n) => (nameOf(n) === name ? nameOf(parent[n]) : -1)),
      callees: this.#tally(names.length, (n) => (nameOf(parent[n]) === name ? nameOf(n) : -1)),
      places: this.#tally(places.name.length, (n) => (nameOf(n) === name ? place[n] : -1)),
    };
  }

  /**
   * A sample adds to a key's total once, however often the key is on its stack.
   * @param {number} keyCount
   * @param {(node: number) => number} keyOf Negative for a node that does not count.
   * @returns {Tally}
   */
  #tally(keyCount, keyOf) {
    const { before } = this;
    const { end } = this.profile.tree;
    const self = new Float64Array(keyCount);
    const total = new Float64Array(keyCount);
    const countedUntil = new Int32Array(keyCount);
    for (let node = 1; node < end.length; node++) {
      const weight = before[end[node]] - before[node];
      if (weight === 0) {
        node = end[node] - 1;
        continue;
      }
      const key = keyOf(node);
      if (key < 0) continue;
      self[key] += before[node + 1] - before[node];
      if (node >= countedUntil[key]) {
        total[key] += weight;
        countedUntil[key] = end[node];
      }
    }
    return { self, total };
  }
}

/** The keys that have any weight, heaviest first. @param {Float64Array} weights */
export function heaviestFirst(weights) {
  const keys = [];
  for (let key = 0; key < weights.length; key++) if (weights[key] > 0) keys.push(key);
  return keys.sort((a, b) => weights[b] - weights[a]);
}

/** The colour that most of each function's nodes have. @param {Profile} profile */
export function functionColors({ names, places, tree }) {
  // A majority vote, which needs one counter for each function.
  const colors = new Uint8Array(names.length);
  const lead = new Int32Array(names.length);
  for (let node = 1; node < tree.place.length; node++) {
    const name = places.name[tree.place[node]];
    if (lead[name] === 0) colors[name] = tree.color[node];
    lead[name] += colors[name] === tree.color[node] ? 1 : -1;
  }
  return colors;
}
