/**
 * Wraps `compute` so that it runs only when an argument differs from the call before.
 * @template {unknown[]} Arguments
 * @template Result
 * @param {(...args: Arguments) => Result} compute
 * @returns {(...args: Arguments) => Result}
 */
export function memo(compute) {
  /** @type {{args: Arguments, result: Result} | null} */
  let last = null;
  return (...args) => {
    if (last === null || last.args.some((arg, i) => arg !== args[i])) {
      last = { args, result: compute(...args) };
    }
    return last.result;
  };
}

/**
 * Returns a function that tells whether its arguments differ from those of the call before.
 * @returns {(...inputs: unknown[]) => boolean}
 */
export function changeDetector() {
  /** @type {unknown[] | null} */
  let last = null;
  return (...inputs) => {
    const changed = last === null || last.some((input, i) => input !== inputs[i]);
    last = inputs;
    return changed;
  };
}
