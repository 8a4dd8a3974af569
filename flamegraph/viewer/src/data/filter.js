// Which samples the state's filters keep. Each filter is spelled here as it is in the URL.

import { IDLE, STATES } from "#viewer/data/profile.js";

/** @import { Profile, ProfileEvent } from "#viewer/data/profile.js" */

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

/**
 * @param {string} threads Tracks joined by dots: `t3` is a thread, `g3` its pool, `p0` a process.
 */
export function parseTracks(threads) {
  return new Set(threads.split(".").filter(Boolean));
}

/** @param {Profile} profile @param {string} threads */
export function threadMask(profile, threads) {
  const tracks = parseTracks(threads);
  const poolKeys = profile.threads.map(({ process, pool }) => `${process} ${pool}`);
  const pools = new Set(poolKeys.filter((_, index) => tracks.has(`g${index}`)));
  return Uint8Array.from(profile.threads, ({ process }, index) => {
    const isNamed = tracks.has(`t${index}`) || tracks.has(`p${process}`);
    return Number(tracks.size === 0 || isNamed || pools.has(poolKeys[index]));
  });
}

/**
 * Each sample's weight, or 0 unless it has this event, state and labels.
 * @param {Profile} profile
 * @param {ProfileEvent} shown
 * @param {string} state Empty for any.
 * @param {string} labels A query string of the labels that a sample must all have.
 * @param {boolean} idle Whether idle threads count.
 */
export function weightsOfKind({ samples, labelSets, events }, shown, state, labels, idle) {
  const event = events.indexOf(shown);
  const wanted = [...new URLSearchParams(labels)];
  const labelMask = Uint8Array.from(labelSets, (set) =>
    Number(wanted.every(([key, value]) => set.some(([k, v]) => k === key && v === value))),
  );
  const stateMask = Uint8Array.from(STATES, (name) => Number(state === "" || state === name));
  const weights = new Float64Array(samples.weight.length);
  for (let i = 0; i < weights.length; i++) {
    if (samples.event[i] !== event || (!idle && samples.activity[i] === IDLE)) continue;
    if (stateMask[samples.state[i]] && labelMask[samples.labels[i]]) weights[i] = samples.weight[i];
  }
  return weights;
}

/**
 * What lies in the range and on the threads of each weight. As under `--from` and `--to`, a period
 * of a wait belongs to the range that has its middle.
 * @param {Profile} profile
 * @param {ProfileEvent} event
 * @param {Float64Array} weights
 * @param {string} range
 * @param {string} threads
 */
export function weightsWithin(profile, { period }, weights, range, threads) {
  if (range === "" && threads === "") return weights;
  const { timeUs, thread, lasts } = profile.samples;
  const [from, to] = parseRange(range) ?? [0, Infinity];
  const mask = threadMask(profile, threads);
  const within = new Float64Array(weights.length);
  for (let i = 0; i < weights.length; i++) {
    if (weights[i] === 0 || !mask[thread[i]] || timeUs[i] >= to) continue;
    if (lasts[i]) {
      const skipped = Math.max(0, Math.round(((from - timeUs[i]) * 1000) / period));
      const end = Math.min(weights[i], Math.round(((to - timeUs[i]) * 1000) / period));
      within[i] = Math.max(0, end - skipped);
    } else if (timeUs[i] >= from) {
      within[i] = weights[i];
    }
  }
  return within;
}
