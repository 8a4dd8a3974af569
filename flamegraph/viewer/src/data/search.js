// Which functions, and so which stacks, match what was typed into the search box.

/** @import { Profile } from "#viewer/data/profile.js" */

/**
 * @typedef {object} Matches
 * @property {Uint8Array} names 1 for a function that matches.
 * @property {Uint8Array} stacks 1 for a node of the tree that is such a function, or under one.
 */

// As a regular expression, `[lost]` would match nearly every name.
const MARKER = /^\[[\w ]+\]$/;

/**
 * Names are full of `$`, `(` and `[`, so a query is a regular expression only if no name holds it
 * as it stands. Case matters only if it has a capital.
 * @param {Profile} profile
 * @param {string} search
 * @returns {Matches | null}
 */
export function findMatches({ names: allNames, places, tree }, search) {
  const query = search.trim();
  if (query === "") return null;
  const anyCase = query === query.toLowerCase();
  let names = Uint8Array.from(allNames, (name) =>
    Number((anyCase ? name.toLowerCase() : name).includes(query)),
  );
  if (!names.includes(1) && !MARKER.test(query)) {
    const pattern = regularExpression(query, anyCase ? "i" : "");
    if (pattern) names = Uint8Array.from(allNames, (name) => Number(pattern.test(name)));
  }
  const stacks = new Uint8Array(tree.place.length);
  for (let node = 1; node < stacks.length; node++) {
    stacks[node] = stacks[tree.parent[node]] | names[places.name[tree.place[node]]];
  }
  return { names, stacks };
}

/** @param {string} source @param {string} flags */
function regularExpression(source, flags) {
  try {
    return new RegExp(source, flags);
  } catch {
    return null;
  }
}
