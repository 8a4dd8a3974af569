// The timeline's rows, and the weight that each has over time.

import { IDLE } from "#viewer/data/profile.js";
import { countingOrder } from "#viewer/data/sorting.js";
import { heaviestFirst } from "#viewer/data/totals.js";
import { fullName } from "#viewer/ui/format.js";

/** @import { Profile, ProfileEvent } from "#viewer/data/profile.js" */
/** @import { Matches } from "#viewer/data/search.js" */

/**
 * @typedef {object} Track A process, a pool or a thread.
 * @property {string} id As in the URL.
 * @property {string} name
 * @property {string} title
 * @property {number[]} threads
 * @property {Track[]} parts The pools and threads within it.
 *
 * @typedef {{all: Float64Array, running: Float64Array, matching: Float64Array}} Bins
 */

export class Tracks {
  /**
   * @param {Profile} profile
   * @param {ProfileEvent} event
   * @param {Float64Array} weights Of each sample.
   */
  constructor(profile, event, weights) {
    this.profile = profile;
    this.event = event;
    this.weights = weights;
    const { thread, activity } = profile.samples;
    const busy = new Float64Array(profile.threads.length);
    const threadOf = new Int32Array(weights.length);
    for (let i = 0; i < weights.length; i++) {
      if (activity[i] !== IDLE) busy[thread[i]] += weights[i];
      threadOf[i] = weights[i] > 0 ? thread[i] : -1;
    }
    this.byThread = countingOrder(threadOf, profile.threads.length);
    this.threads = heaviestFirst(threadWeights(profile, weights));
    this.roots = listTracks(profile, this.threads, busy);
  }

  /**
   * A wait is spread over the time that it lasted.
   * @param {number[]} threads
   * @param {[number, number]} window
   * @param {number} count Of bins.
   * @param {Matches | null} matches
   * @returns {Bins}
   */
  bins(threads, [from, to], count, matches) {
    const { timeUs, state, lasts, node } = this.profile.samples;
    const { order, first } = this.byThread;
    const { period } = this.event;
    const scale = count / (to - from);
    const binsPerWeight = (period / 1000) * scale;
    const [all, running, matching] = [0, 1, 2].map(() => new Float64Array(count));
    /** @param {number} sample @param {number} bin @param {number} weight */
    const add = (sample, bin, weight) => {
      all[bin] += weight;
      if (state[sample] === 0) running[bin] += weight;
      if (matches?.stacks[node[sample]]) matching[bin] += weight;
    };
    for (const thread of threads) {
      for (let i = first[thread]; i < first[thread + 1]; i++) {
        const sample = order[i];
        const start = (timeUs[sample] - from) * scale;
        if (!lasts[sample]) {
          if (start >= 0 && start < count) add(sample, Math.floor(start), this.weights[sample]);
          continue;
        }
        const end = Math.min(count, start + this.weights[sample] * binsPerWeight);
        for (let bin = Math.max(0, Math.floor(start)); bin < end; bin++) {
          add(sample, bin, (Math.min(end, bin + 1) - Math.max(start, bin)) / binsPerWeight);
        }
      }
    }
    return { all, running, matching };
  }
}

/** @param {Profile} profile @param {Float64Array} weights Of each sample. */
export function threadWeights({ threads, samples }, weights) {
  const sums = new Float64Array(threads.length);
  for (let i = 0; i < weights.length; i++) sums[samples.thread[i]] += weights[i];
  return sums;
}

/** @param {number[]} threads @param {Float64Array} weights Of each thread. */
export function weightOf(threads, weights) {
  return threads.reduce((sum, thread) => sum + weights[thread], 0);
}

/**
 * The busiest first. A process has a row only if there are others, and then stands in for a lone
 * thread.
 * @param {Profile} profile
 * @param {number[]} sampled Its threads that have any weight.
 * @param {Float64Array} busy Each thread's weight that is not idle.
 * @returns {Track[]}
 */
function listTracks({ threads, processes }, sampled, busy) {
  /** @param {Track[]} tracks */
  const busiestFirst = (tracks) => {
    const weights = new Map(tracks.map((track) => [track, weightOf(track.threads, busy)]));
    return tracks.sort((a, b) => (weights.get(b) ?? 0) - (weights.get(a) ?? 0));
  };
  /** @param {number} thread @returns {Track} */
  const threadTrack = (thread) => {
    const title = fullName(threads[thread]);
    return {
      id: `t${thread}`,
      name: threads[thread].name || title,
      title,
      threads: [thread],
      parts: [],
    };
  };
  /** @param {number[]} members @returns {Track} */
  const poolTrack = (members) => {
    if (members.length === 1) return threadTrack(members[0]);
    const { pool } = threads[members[0]];
    const id = `g${members.reduce((a, b) => Math.min(a, b))}`;
    const title = `${pool}: ${members.length} threads`;
    return {
      id,
      name: pool,
      title,
      threads: members,
      parts: busiestFirst(members.map(threadTrack)),
    };
  };
  const tracks = groupBy(sampled, (thread) => threads[thread].process).map((members) => {
    const { process } = threads[members[0]];
    const name = fullName(processes[process]);
    const parts = busiestFirst(groupBy(members, (thread) => threads[thread].pool).map(poolTrack));
    return {
      id: `p${process}`,
      name,
      title: processes[process].command || name,
      threads: members,
      parts,
    };
  });
  if (tracks.length === 1) return tracks[0].parts;
  return busiestFirst(tracks.map((it) => (it.threads.length === 1 ? { ...it, parts: [] } : it)));
}

/** @param {number[]} items @param {(item: number) => unknown} keyOf */
function groupBy(items, keyOf) {
  /** @type {Map<unknown, number[]>} */
  const groups = new Map();
  for (const item of items) {
    const group = groups.get(keyOf(item)) ?? [];
    group.push(item);
    groups.set(keyOf(item), group);
  }
  return [...groups.values()];
}
