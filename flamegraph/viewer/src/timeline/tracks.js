// The timeline's rows, and the weight that each has over time.

import { countingOrder } from "#viewer/data/sorting.js";
import { heaviestFirst } from "#viewer/data/totals.js";
import { fullName } from "#viewer/ui/format.js";

/** @import { Profile } from "#viewer/data/profile.js" */

/**
 * @typedef {object} Track
 * @property {string} id As in the URL.
 * @property {"process" | "thread" | "nested"} kind A nested thread is under its process.
 * @property {string} name
 * @property {string} title
 * @property {number[]} threads
 * @property {number} weight
 *
 * @typedef {{all: Float64Array, running: Float64Array}} Bins
 */

export class Tracks {
  /** @param {Profile} profile @param {Float64Array} weights Of each sample. */
  constructor(profile, weights) {
    this.profile = profile;
    this.weights = weights;
    const { thread } = profile.samples;
    const threadWeights = new Float64Array(profile.threads.length);
    const threadOf = new Int32Array(weights.length);
    for (let i = 0; i < weights.length; i++) {
      threadWeights[thread[i]] += weights[i];
      threadOf[i] = weights[i] > 0 ? thread[i] : -1;
    }
    this.byThread = countingOrder(threadOf, profile.threads.length);
    this.threads = heaviestFirst(threadWeights);
    this.weight = threadWeights.reduce((sum, weight) => sum + weight, 0);
    this.rows = listRows(profile, this.threads, threadWeights);
  }

  /** @param {number[]} threads @param {number} count Of bins. @returns {Bins} */
  bins(threads, count) {
    const { timeUs, state } = this.profile.samples;
    const { order, first } = this.byThread;
    const scale = count / this.profile.endUs;
    const all = new Float64Array(count);
    const running = new Float64Array(count);
    for (const thread of threads) {
      for (let i = first[thread]; i < first[thread + 1]; i++) {
        const sample = order[i];
        const bin = Math.floor(timeUs[sample] * scale);
        all[bin] += this.weights[sample];
        if (state[sample] === 0) running[bin] += this.weights[sample];
      }
    }
    return { all, running };
  }
}

/**
 * The busiest first. A process has a row only if there are others, and then stands in for a lone
 * thread.
 * @param {Profile} profile
 * @param {number[]} busiestThreads
 * @param {Float64Array} threadWeights
 * @returns {Track[]}
 */
function listRows({ threads, processes }, busiestThreads, threadWeights) {
  /** @type {Map<number, Track>} */
  const byProcess = new Map();
  for (const thread of busiestThreads) {
    const { process } = threads[thread];
    const name = fullName(processes[process]);
    const title = processes[process].command || name;
    /** @type {Track} */
    const blank = { id: `p${process}`, kind: "process", name, title, threads: [], weight: 0 };
    const track = byProcess.get(process) ?? blank;
    track.threads.push(thread);
    track.weight += threadWeights[thread];
    byProcess.set(process, track);
  }
  /** @param {Track["kind"]} kind @returns {(thread: number) => Track} */
  const threadRow = (kind) => (thread) => {
    const title = fullName(threads[thread]);
    const row = { id: `t${thread}`, kind, name: threads[thread].name || title, title };
    return { ...row, threads: [thread], weight: threadWeights[thread] };
  };
  if (byProcess.size === 1) return busiestThreads.map(threadRow("thread"));
  return [...byProcess.values()]
    .sort((a, b) => b.weight - a.weight)
    .flatMap((process) =>
      process.threads.length > 1 ? [process, ...process.threads.map(threadRow("nested"))] : process,
    );
}
