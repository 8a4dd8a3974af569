// The ways to split samples into groups, which become the first row of the flame graph.

import { STATES } from "#viewer/data/profile.js";

/** @import { Profile, ProfileEvent } from "#viewer/data/profile.js" */

/**
 * @typedef {object} Grouping Sample `i` is in group `groupOf[column[i]]`.
 * @property {string[]} names
 * @property {Int32Array | Uint8Array} column
 * @property {Int32Array} groupOf
 */

const LABEL = "label:";

/**
 * The values of each label key, sorted.
 * @param {Profile} profile
 */
export function labelValues({ labelSets }) {
  /** @type {Map<string, Set<string>>} */
  const values = new Map();
  for (const [key, value] of labelSets.flat()) {
    values.set(key, (values.get(key) ?? new Set()).add(value));
  }
  return new Map([...values].map(([key, set]) => [key, [...set].sort()]));
}

/**
 * The label keys that an event's samples have.
 * @param {Profile} profile
 * @param {ProfileEvent} shown
 */
export function labelKeys({ events, labelSets, samples }, shown) {
  const event = events.indexOf(shown);
  const used = new Uint8Array(labelSets.length);
  for (let i = 0; i < samples.event.length; i++) {
    if (samples.event[i] === event) used[samples.labels[i]] = 1;
  }
  return new Set(labelSets.flatMap((set, i) => (used[i] ? set.map(([key]) => key) : [])));
}

/** @param {Profile} profile */
export function hasStates({ samples }) {
  return samples.state.includes(STATES.indexOf("sleeping"));
}

/**
 * The groupings that can tell this profile's samples apart.
 * @param {Profile} profile
 * @returns {[value: string, text: string][]}
 */
export function groupChoices(profile) {
  /** @type {[string, string][]} */
  const choices = [];
  if (profile.processes.length > 1) choices.push(["process", "Process"], ["program", "Program"]);
  if (profile.threads.length > 1 || profile.opening.group) choices.push(["thread", "Thread"]);
  if (profile.threads.length > 1) choices.push(["pool", "Thread pool"]);
  if (hasStates(profile)) choices.push(["state", "Thread state"]);
  for (const key of labelValues(profile).keys()) choices.push([LABEL + key, `Label ${key}`]);
  return choices;
}

/** @param {Profile} profile @param {string} group @returns {Grouping | null} */
export function grouping({ samples, threads, processes, labelSets }, group) {
  if (group.startsWith(LABEL)) {
    const key = group.slice(LABEL.length);
    return byName(samples.labels, labelSets, (set) => {
      const label = set.find(([k]) => k === key);
      return label ? `[${key}=${label[1]}]` : `[no ${key}]`;
    });
  }
  switch (group) {
    case "process":
      return byName(samples.thread, threads, (t) => processes[t.process].frame);
    case "program":
      return byName(samples.thread, threads, (t) => `[${processes[t.process].program}]`);
    case "thread":
      return byName(samples.thread, threads, (t) => t.frame);
    case "pool":
      return byName(samples.thread, threads, (t) => `[${t.pool}]`);
    case "state":
      return byName(samples.state, STATES, (state) => `[${state}]`);
    default:
      return null;
  }
}

/**
 * @template Row
 * @param {Grouping["column"]} column Each sample's index into `rows`.
 * @param {Row[]} rows
 * @param {(row: Row) => string} nameOf
 * @returns {Grouping}
 */
function byName(column, rows, nameOf) {
  const rowNames = rows.map(nameOf);
  const names = [...new Set(rowNames)];
  const groups = new Map(names.map((name, group) => [name, group]));
  return { names, column, groupOf: Int32Array.from(rowNames, (name) => groups.get(name) ?? 0) };
}
