// Whether a quantity really differs between two ranges. It is the test that `stacktick diff`
// applies to one run a side: a change must exceed the sampling error and the spread over time.

/**
 * @typedef {object} Reading One quantity in one range.
 * @property {number} value
 * @property {number} variance From sampling alone.
 * @property {number} varianceOverTime
 *
 * @typedef {object} Estimate
 * @property {number} change
 * @property {number} samplingError
 * @property {number} spreadError
 * @property {boolean} hasEnoughSamples
 */

export const STRETCHES = 32;
const FALSE_ALARM_RATE = 0.01;
const FEWEST_SAMPLES = 7;
// A phase that begins and ends once is no noise, so its two steps are left out.
const PHASE_STEPS = 2;
// What the mean square of 31 normal steps keeps of itself without its two largest.
const KEPT_OF_STEPS = 0.747;
// Chi-squared's 99% quantile, for as many degrees of freedom as there are stretches.
const UNSTEADY = Math.sqrt(53.486 / STRETCHES);

/** The variance of a sum, from the steps between its parts. @param {number[]} parts */
export function varianceOverTime(parts) {
  const squares = parts.slice(1).map((part, i) => (part - parts[i]) ** 2);
  const kept = squares.sort((a, b) => a - b).slice(0, -PHASE_STEPS);
  const mean = kept.reduce((sum, square) => sum + square, 0) / kept.length;
  return (mean / KEPT_OF_STEPS / 2) * STRETCHES;
}

/**
 * @param {Reading[]} readings Before, then after.
 * @param {number[]} sampleSizes What one sample of each side adds to a value, on average.
 * @returns {Estimate}
 */
export function estimate([before, after], [sizeBefore, sizeAfter]) {
  // A side without a sample would claim no variance, so also ask what it is if nothing has changed.
  const samples = before.value / sizeBefore + after.value / sizeAfter;
  const expected = samples * sizeBefore * sizeAfter;
  return {
    change: after.value - before.value,
    samplingError: Math.sqrt(Math.max(before.variance + after.variance, expected)),
    spreadError: Math.sqrt(before.varianceOverTime + after.varianceOverTime),
    hasEnoughSamples: samples >= FEWEST_SAMPLES,
  };
}

/**
 * Gives the margin that a change must exceed, with Bonferroni's correction for all the estimates.
 * @param {Estimate[]} estimates
 * @returns {(estimate: Estimate) => number}
 */
export function judge(estimates) {
  const compared = estimates.filter((it) => it.hasEnoughSamples);
  const unsteady = compared.filter((it) => it.spreadError > UNSTEADY * it.samplingError);
  const samplingLimit = normalLimit(FALSE_ALARM_RATE / Math.max(1, compared.length));
  const spreadLimit = studentLimit(FALSE_ALARM_RATE / (unsteady.length + 1));
  return (it) => Math.max(samplingLimit * it.samplingError, spreadLimit * it.spreadError);
}

/** Two-sided, by Abramowitz and Stegun's 26.2.23, to within 0.0005. @param {number} rate */
function normalLimit(rate) {
  const t = Math.sqrt(-2 * Math.log(rate / 2));
  const above = 2.515517 + t * (0.802853 + t * 0.010328);
  return t - above / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
}

/** By their series 26.7.5. @param {number} rate */
function studentLimit(rate) {
  const z = normalLimit(rate);
  const terms = [
    (z ** 3 + z) / 4,
    (5 * z ** 5 + 16 * z ** 3 + 3 * z) / 96,
    (3 * z ** 7 + 19 * z ** 5 + 17 * z ** 3 - 15 * z) / 384,
  ];
  return terms.reduce((sum, term, i) => sum + term / STRETCHES ** (i + 1), z);
}
