// Sorting and searching of typed arrays.

/**
 * A stable counting sort. The indexes of key `k` are `order[first[k]]` up to `order[first[k + 1]]`.
 * @param {Int32Array} keys Each below `keyCount`. Negative ones are left out.
 * @param {number} keyCount
 */
export function countingOrder(keys, keyCount) {
  const first = new Int32Array(keyCount + 1);
  for (let i = 0; i < keys.length; i++) if (keys[i] >= 0) first[keys[i] + 1]++;
  for (let key = 0; key < keyCount; key++) first[key + 1] += first[key];
  const next = first.slice();
  const order = new Int32Array(first[keyCount]);
  for (let i = 0; i < keys.length; i++) if (keys[i] >= 0) order[next[keys[i]]++] = i;
  return { order, first };
}

/**
 * The first index from `low` up to `high` whose value is at least `value`.
 * @param {Int32Array} sorted
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function lowerBound(sorted, value, low, high) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}
