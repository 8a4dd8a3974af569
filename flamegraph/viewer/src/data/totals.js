// Self and total weights of the selected samples: by function, caller, callee and line.

/** @import { Profile } from "#viewer/data/profile.js" */

/** @typedef {{self: Float64Array, total: Float64Array}} Tally */

export class Totals {
  /** @param {Profile} profile @param {Float64Array} weights Of each sample. */
  constructor(profile, weights) {
    this.profile = profile;
    const { node } = profile.samples;
    const before = new Float64Array(profile.tree.end.length + 1);
    for (let n = 0, i = 0, sum = 0; n < before.length; n++) {
      while (i < node.length && node[i] < n) sum += weights[i++];
      before[n] = sum;
    }
    /** The weight of the samples that end in an earlier node. */
    this.before = before;
    this.weight = before[before.length - 1];
  }

  byFunction() {
    const { names, places, tree } = this.profile;
    const { before } = this;
    const functions = new Counter(this, names.length);
    for (let node = 1; node < tree.end.length; node++) {
      if (before[tree.end[node]] === before[node]) node = tree.end[node] - 1;
      else functions.add(places.name[tree.place[node]], node);
    }
    return functions;
  }

  /** The direct callers and callees of a function, and its lines. @param {number} name */
  around(name) {
    const { names, places: allPlaces, tree } = this.profile;
    const { parent, place } = tree;
    const [callers, callees] = [0, 1].map(() => new Counter(this, names.length));
    const places = new Counter(this, allPlaces.name.length);
    const nameOf = allPlaces.name;
    for (let node = 1; node < place.length; node++) {
      const own = nameOf[place[node]];
      const caller = parent[node] === 0 ? -1 : nameOf[place[parent[node]]];
      if (caller === name) callees.add(own, node);
      if (own !== name) continue;
      if (caller >= 0) callers.add(caller, node);
      places.add(place[node], node);
    }
    return { callers, callees, places };
  }
}

/** A tally, in which a sample adds to a key's total once however often the key is on its stack. */
class Counter {
  /** @param {Totals} totals @param {number} keyCount */
  constructor({ before, profile }, keyCount) {
    this.before = before;
    this.end = profile.tree.end;
    this.self = new Float64Array(keyCount);
    this.total = new Float64Array(keyCount);
    this.countedUntil = new Int32Array(keyCount);
  }

  /** Nodes must come in rising order. @param {number} key @param {number} node */
  add(key, node) {
    const { before, end } = this;
    this.self[key] += before[node + 1] - before[node];
    if (node < this.countedUntil[key]) return;
    this.total[key] += before[end[node]] - before[node];
    this.countedUntil[key] = end[node];
  }
}

/** The keys that have any weight, heaviest first. @param {Float64Array} weights */
export function heaviestFirst(weights) {
  const keys = [];
  for (let key = 0; key < weights.length; key++) if (weights[key] > 0) keys.push(key);
  return keys.sort((a, b) => weights[b] - weights[a]);
}

/** The colour that most of each function's nodes have. @param {Profile} profile */
export function functionColors({ names, places, tree, activities }) {
  // A majority vote, which needs one counter for each function.
  const colors = new Uint8Array(names.length);
  const lead = new Int32Array(names.length);
  for (const { place, color } of activities) colors[places.name[place]] = color;
  for (let node = 1; node < tree.place.length; node++) {
    const name = places.name[tree.place[node]];
    if (lead[name] === 0) colors[name] = tree.color[node];
    lead[name] += colors[name] === tree.color[node] ? 1 : -1;
  }
  return colors;
}
