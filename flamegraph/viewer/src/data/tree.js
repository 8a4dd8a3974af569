// All call paths as one tree of frames, numbered in preorder. A subtree is then a range of
// numbers, so its weight is the difference of two running sums, and no query needs recursion.

/**
 * @typedef {object} Tree Node 0 is the root, which stands for no frame.
 * @property {Int32Array} parent
 * @property {Int32Array} end The node after the last descendant.
 * @property {Int32Array} place
 * @property {Uint8Array} color
 *
 * @typedef {object} Locations Location `i` has the frames from `first[i]` up to `first[i + 1]`.
 * @property {Int32Array} first
 * @property {number[]} place
 * @property {number[]} color
 *
 * @typedef {object} Stacks Stack 0 is empty, and a caller comes before its callees.
 * @property {Int32Array} caller
 * @property {Int32Array} location
 */

/**
 * @param {Locations} locations
 * @param {Stacks} stacks
 * @returns {{tree: Tree, nodeOfStack: Int32Array}}
 */
export function buildTree(locations, { caller, location }) {
  const { first } = locations;
  const size = new Int32Array(caller.length);
  for (let stack = caller.length - 1; stack > 0; stack--) {
    size[stack] += first[location[stack] + 1] - first[location[stack]];
    size[caller[stack]] += size[stack];
  }

  const count = size[0] + 1;
  const [parent, end, place] = [0, 1, 2].map(() => new Int32Array(count));
  const color = new Uint8Array(count);
  const nodeOfStack = new Int32Array(caller.length);
  const nextFree = new Int32Array(caller.length);
  end[0] = count;
  nextFree[0] = 1;
  for (let stack = 1; stack < caller.length; stack++) {
    let above = nodeOfStack[caller[stack]];
    let node = nextFree[caller[stack]];
    const subtreeEnd = (nextFree[caller[stack]] += size[stack]);
    for (let frame = first[location[stack]]; frame < first[location[stack] + 1]; frame++) {
      parent[node] = above;
      end[node] = subtreeEnd;
      place[node] = locations.place[frame];
      color[node] = locations.color[frame];
      above = node++;
    }
    nodeOfStack[stack] = above;
    nextFree[stack] = node;
  }
  return { tree: { parent, end, place, color }, nodeOfStack };
}
