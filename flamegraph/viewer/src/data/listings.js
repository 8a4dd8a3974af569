// The machine code that flamegraph/src/html/listings.rs embedded, and the samples in it.

import { unpack } from "#viewer/data/profile.js";

/** @import { Profile } from "#viewer/data/profile.js" */
/** @import { Tally } from "#viewer/data/totals.js" */

/**
 * @typedef {[address: string, text: string, scopes: string[], locations: number[]]} Instruction
 *
 * @typedef {object} Listing A function's code, with all that is inlined in it.
 * @property {string} title
 * @property {string} problem Why it has no rows, or empty.
 * @property {number[]} locations
 * @property {Instruction[]} rows
 */

export function hasListings() {
  return document.getElementById("listings") !== null;
}

/** @returns {Promise<Listing[]>} */
export async function loadListings() {
  return hasListings() ? unpack("listings").json() : [];
}

/**
 * Those of `all` that have a frame of the function.
 * @param {Profile} profile
 * @param {number[]} all
 * @param {number} name
 */
export function locationsIn({ locations: { first, place }, places }, all, name) {
  return all.filter((at) =>
    place.slice(first[at], first[at + 1]).some((it) => places.name[it] === name),
  );
}

/**
 * The weight of each group of locations, by the recorded stacks. Recursion counts once.
 * @param {Profile} profile
 * @param {Float64Array} weights Of each sample.
 * @param {number[][]} groups No location may be in two.
 * @returns {Tally}
 */
export function weighLocations({ locations, stacks, samples }, weights, groups) {
  const groupOf = new Int32Array(locations.first.length).fill(-1);
  groups.forEach((group, index) => group.forEach((at) => (groupOf[at] = index)));
  const { caller, location } = stacks;
  const own = new Float64Array(caller.length);
  for (let i = 0; i < weights.length; i++) own[samples.stack[i]] += weights[i];
  const [within, size] = [own.slice(), new Int32Array(caller.length).fill(1)];
  for (let stack = caller.length - 1; stack > 0; stack--) {
    within[caller[stack]] += within[stack];
    size[caller[stack]] += size[stack];
  }

  const [self, total] = [0, 1].map(() => new Float64Array(groups.length));
  // Stacks are in preorder, so all that one calls follows it directly.
  const countedUntil = new Int32Array(groups.length);
  for (let stack = 1; stack < caller.length; stack++) {
    const group = groupOf[location[stack]];
    if (group < 0) continue;
    self[group] += own[stack];
    if (stack < countedUntil[group]) continue;
    total[group] += within[stack];
    countedUntil[group] = stack + size[stack];
  }
  return { self, total };
}
