// Focusing, merging and dropping: their buttons, and a chip for each step that is in force.

import { parseSteps, spellSteps } from "#viewer/data/reshape.js";
import { changeDetector } from "#viewer/memo.js";
import { byId, chip } from "#viewer/ui/dom.js";
import { splitName } from "#viewer/ui/names.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Step } from "#viewer/data/reshape.js" */

const TITLES = { subtree: "Subtree", focus: "Focus", merge: "Merged", drop: "Dropped" };

/** @param {Analysis} analysis @param {Step["kind"]} kind @param {number[]} names */
function addStep({ store, whole }, kind, names) {
  if (names.length === 0 || names.includes(-1)) return;
  const steps = spellSteps([...parseSteps(store.state.steps, whole), { kind, names }]);
  const isGone = kind === "merge" || kind === "drop";
  store.set(isGone ? { steps, zoom: "", function: "", source: false } : { steps, zoom: "" });
}

/** @param {Analysis} analysis @param {"focus" | "merge" | "drop"} kind */
export function applyToSelected(analysis, kind) {
  addStep(analysis, kind, [analysis.selected]);
}

/**
 * The functions from the root to the zoomed frame, unless those are no path.
 * @param {Analysis} analysis
 */
function zoomedPath({ graph, store }) {
  const names = [];
  for (let frame = graph.find(store.state.zoom); frame.parent; frame = frame.parent) {
    if (frame.name >= 0) names.push(frame.name);
  }
  return graph.inverted ? [] : names.reverse();
}

/** On the zoomed subtree, or else on the selected function. @param {Analysis} analysis */
export function focus(analysis) {
  const path = zoomedPath(analysis);
  if (path.length > 0) addStep(analysis, "subtree", path);
  else applyToSelected(analysis, "focus");
}

/**
 * A subtree's path holds in one shape only, so its last function takes over.
 * @param {Analysis} analysis
 */
export function toggleOwnCode({ store, whole }) {
  if (!whole.hasOwnCode) return;
  /** @type {Step[]} */
  const steps = parseSteps(store.state.steps, whole).map((step) =>
    step.kind === "subtree" ? { kind: "focus", names: step.names.slice(-1) } : step,
  );
  store.set({ own: !store.state.own, steps: spellSteps(steps), zoom: "" });
}

/** @param {Analysis} analysis */
export function startSteps(analysis) {
  const { store, whole } = analysis;
  byId("focus-subtree").onclick = () => focus(analysis);
  for (const kind of /** @type {const} */ (["focus", "merge", "drop"])) {
    byId(`${kind}-function`).onclick = () => applyToSelected(analysis, kind);
  }
  const changed = changeDetector();
  store.subscribe(() => {
    byId("focus-subtree").hidden = zoomedPath(analysis).length === 0;
    if (!changed(store.state.steps)) return;
    const steps = parseSteps(store.state.steps, whole);
    const chips = steps.map((step, index) => {
      const name = whole.names[step.names[step.names.length - 1]];
      const { owner, method } = splitName(name);
      // Later subtrees were found in what this step had left.
      const others = steps.filter(
        (other, i) => i < index || (i > index && other.kind !== "subtree"),
      );
      const undo = () => store.set({ steps: spellSteps(others), zoom: "" });
      return chip(`${TITLES[step.kind]}: ${owner}${method}`, name, undo);
    });
    byId("steps").replaceChildren(...chips);
  });
}
