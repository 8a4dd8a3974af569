// What grew and shrank: between two profiles, as `diff` judged it, or between two ranges.

import { parseRange, spellRange, weightsWithin } from "#viewer/data/filter.js";
import { STRETCHES, estimate, judge, varianceOverTime } from "#viewer/data/statistics.js";
import { Totals, heaviestFirst } from "#viewer/data/totals.js";

/** @import { Profile, ProfileEvent } from "#viewer/data/profile.js" */
/** @import { Estimate, Reading } from "#viewer/data/statistics.js" */

/**
 * @typedef {object} Difference In shares of the earlier total.
 * @property {number} change
 * @property {number | null} margin
 * @property {boolean} isSignificant
 *
 * @typedef {{name: string, self: Difference, total: Difference}} Change
 *
 * @typedef {object} Comparison
 * @property {Change[]} rows Functions whose own work changed, then their callers, then the rest.
 * @property {Map<string, Change>} byName
 * @property {string} legend
 */

const RANGES_LEGEND =
  "Changes are shares of the baseline's total, for equal time. ± is a 99% confidence interval " +
  "for all functions together, and covers sampling error and the spread within each range.";

/**
 * Where self and total went opposite ways, its own work decides.
 * @param {Change | undefined} row
 */
export function verdict(row) {
  const real = [row?.self, row?.total].find((difference) => difference?.isSignificant);
  return real ? (real.change > 0 ? "grew" : "shrank") : "unchanged";
}

/** @param {Profile} profile */
export function recordedComparison({ comparison }) {
  return comparison && ranked(comparison.rows, comparison.legend);
}

/**
 * @param {Profile} profile
 * @param {ProfileEvent} event
 * @param {Float64Array} weights Of each sample, at any time and on any thread.
 * @param {string} threads
 * @param {string} baseline
 * @param {string} range
 * @returns {Comparison | null} Null until both ranges have samples.
 */
export function compareRanges(profile, event, weights, threads, baseline, range) {
  const [earlier, later] = [baseline, range].map(parseRange);
  if (!earlier || !later) return null;
  const chosen = weightsWithin(profile, event, weights, "", threads);
  const sides = [earlier, later].map(
    (span) => new Side(profile, event, chosen, span, (later[1] - later[0]) / (span[1] - span[0])),
  );
  const wholes = sides.map((side) => side.read((sums) => sums.weight));
  if (wholes.some((whole) => whole.value === 0)) return null;
  const sizes = wholes.map((whole) => whole.variance / whole.value);

  const [before, after] = sides.map((side) => side.sums);
  const names = heaviestFirst(before.total.map((weight, name) => weight + after.total[name]));
  const rows = names.map((name) => {
    const self = estimate(
      sides.map((side) => side.read((sums) => sums.self[name])),
      sizes,
    );
    const total = estimate(
      sides.map((side) => side.read((sums) => sums.total[name])),
      sizes,
    );
    // A function that calls nothing makes one comparison, not two.
    const calls = [before, after].some((sums) => sums.self[name] !== sums.total[name]);
    return { name: profile.names[name], self, total, tests: calls ? [self, total] : [self] };
  });
  const marginOf = judge([estimate(wholes, sizes), ...rows.flatMap((row) => row.tests)]);
  /** @param {Estimate} it @returns {Difference} */
  const difference = (it) => ({
    change: it.change / wholes[0].value,
    margin: marginOf(it) / wholes[0].value,
    isSignificant: it.hasEnoughSamples && Math.abs(it.change) > marginOf(it),
  });
  return ranked(
    rows.map(({ name, self, total }) => ({
      name,
      self: difference(self),
      total: difference(total),
    })),
    RANGES_LEGEND,
  );
}

/** @param {Change[]} changes @param {string} legend @returns {Comparison} */
function ranked(changes, legend) {
  /** @param {Change} row */
  const tier = (row) => (row.self.isSignificant ? 2 : row.total.isSignificant ? 1 : 0);
  /** @param {Change} row */
  const size = (row) => Math.abs((tier(row) === 1 ? row.total : row.self).change);
  const rows = [...changes].sort((a, b) => tier(b) - tier(a) || size(b) - size(a));
  return { rows, byName: new Map(rows.map((row) => [row.name, row])), legend };
}

/** @typedef {{weight: number, self: Float64Array, total: Float64Array}} Sums */

/** The samples of one range, added up by function: whole, squared, and in equal stretches. */
class Side {
  /**
   * @param {Profile} profile
   * @param {ProfileEvent} event
   * @param {Float64Array} weights
   * @param {[number, number]} span
   * @param {number} scale What brings it to the other's length.
   */
  constructor(profile, event, weights, [from, to], scale) {
    /** @param {number} start @param {number} end */
    const within = (start, end) =>
      weightsWithin(profile, event, weights, spellRange(start, end), "");
    /** @param {Float64Array} weights @returns {Sums} */
    const addUp = (weights) => {
      const totals = new Totals(profile, weights);
      const { self, total } = totals.byFunction();
      return { weight: totals.weight, self, total };
    };
    const all = within(from, to);
    const { observations } = profile.samples;
    const step = Math.max(1, (to - from) / STRETCHES);
    this.scale = scale;
    this.sums = addUp(all);
    this.squares = addUp(all.map((weight, i) => weight ** 2 / Math.max(1, observations[i])));
    this.stretches = Array.from({ length: STRETCHES }, (_, i) =>
      addUp(within(from + i * step, from + (i + 1) * step)),
    );
  }

  /** @param {(sums: Sums) => number} pick @returns {Reading} */
  read(pick) {
    return {
      value: pick(this.sums) * this.scale,
      variance: Math.max(0, pick(this.squares)) * this.scale ** 2,
      varianceOverTime: varianceOverTime(this.stretches.map(pick)) * this.scale ** 2,
    };
  }
}
