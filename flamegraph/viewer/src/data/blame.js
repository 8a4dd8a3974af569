// Each sample charged to the program's innermost own function. What is own, and what a sample was
// doing, were decided when the page was written, as for the text report.

import { IDLE } from "#viewer/data/profile.js";

/** @import { Profile } from "#viewer/data/profile.js" */

/**
 * @typedef {object} Blame By function. The stand-ins take what is idle or has no own code.
 * @property {Float64Array} cost
 * @property {Map<number, Map<number, number>>} doing The weight of each activity, by its name.
 */

/** @param {Profile} profile @param {Float64Array} weights @returns {Blame} */
export function blame({ names, places, tree, samples, activities, standIns }, weights) {
  const [noOwnCode, idle] = standIns.map((place) => places.name[place]);
  const owners = new Int32Array(tree.place.length);
  owners[0] = noOwnCode;
  for (let node = 1; node < owners.length; node++) {
    const place = tree.place[node];
    owners[node] = places.own[place] ? places.name[place] : owners[tree.parent[node]];
  }
  const cost = new Float64Array(names.length);
  /** @type {Blame["doing"]} */
  const doing = new Map();
  // Samples are in order of their node, so most are like the one before.
  for (let i = 0, sum = 0; i < weights.length; i++) {
    sum += weights[i];
    const node = samples.node[i];
    const activity = samples.activity[i];
    if (sum === 0 || (samples.node[i + 1] === node && samples.activity[i + 1] === activity)) {
      continue;
    }
    const { place, hasOwner } = activities[activity];
    const owner = activity === IDLE ? idle : hasOwner ? owners[node] : noOwnCode;
    const byName = doing.get(owner) ?? new Map();
    byName.set(places.name[place], (byName.get(places.name[place]) ?? 0) + sum);
    doing.set(owner, byName);
    cost[owner] += sum;
    sum = 0;
  }
  return { cost, doing };
}
