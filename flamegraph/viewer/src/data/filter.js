// Which samples the state's filters keep. Each filter is spelled here as it is in the URL.

import { STATES } from "#viewer/data/profile.js";

/** @import { Profile } from "#viewer/data/profile.js" */

/**
 * @param {string} range Two times in seconds, as in `0.5-2`.
 * @returns {[fromUs: number, toUs: number] | null}
 */
export function parseRange(range) {
  const [from, to] = range.split("-").map((seconds) => Math.round(Number(seconds) * 1e6));
  return from < to ? [from, to] : null;
}

/** @param {number} fromUs @param {number} toUs */
export function spellRange(fromUs, toUs) {
  return `${Math.round(fromUs) / 1e6}-${Math.round(toUs) / 1e6}`;
}

/** @param {string} threads Tracks joined by dots: `t3` is a thread and `p0` a process. */
export function parseTracks(threads) {
  return new Set(threads.split(".").filter(Boolean));
}

/** @param {Profile} profile @param {string} threads */
export function threadMask(profile, threads) {
  const tracks = parseTracks(threads);
  return Uint8Array.from(profile.threads, ({ process }, index) =>
    Number(tracks.size === 0 || tracks.has(`t${index}`) || tracks.has(`p${process}`)),
  );
}

/**
 * Each sample's weight, or 0 unless it has this event, state and labels.
 * @param {Profile} profile
 * @param {number} event
 * @param {string} state Empty for any.
 * @param {string} labels A query string of the labels that a sample must all have.
 */
export function weightsOfKind({ samples, labelSets }, event, state, labels) {
  const wanted = [...new URLSearchParams(labels)];
  const labelMask = Uint8Array.from(labelSets, (set) =>
    Number(wanted.every(([key, value]) => set.some(([k, v]) => k === key && v === value))),
  );
  const stateMask = Uint8Array.from(STATES, (name) => Number(state === "" || state === name));
  const weights = new Float64Array(samples.weight.length);
  for (let i = 0; i < weights.length; i++) {
    if (samples.event[i] === event && stateMask[samples.state[i]] && labelMask[samples.labels[i]]) {
      weights[i] = samples.weight[i];
    }
  }
  return weights;
}

/**
 * Those of `weights` that lie in the range and on the threads, and 0 for the others.
 * @param {Profile} profile
 * @param {Float64Array} weights
 * @param {string} range
 * @param {string} threads
 */
export function weightsWithin(profile, weights, range, threads) {
  if (range === "" && threads === "") return weights;
  const { timeUs, thread } = profile.samples;
  const [from, to] = parseRange(range) ?? [0, Infinity];
  const mask = threadMask(profile, threads);
  const within = new Float64Array(weights.length);
  for (let i = 0; i < weights.length; i++) {
    if (timeUs[i] >= from && timeUs[i] < to && mask[thread[i]]) within[i] = weights[i];
  }
  return within;
}
