// What the views show, worked out from the state when first asked for and kept until it changes.

import { weightsOfKind, weightsWithin } from "#viewer/data/filter.js";
import { grouping } from "#viewer/data/grouping.js";
import { findMatches } from "#viewer/data/search.js";
import { Totals, functionColors } from "#viewer/data/totals.js";
import { FlameGraph } from "#viewer/flame/graph.js";
import { memo } from "#viewer/memo.js";

/** @import { Profile } from "#viewer/data/profile.js" */
/** @import { Store } from "#viewer/state.js" */

export class Analysis {
  #weightsOfKind = memo(weightsOfKind);
  #weightsWithin = memo(weightsWithin);
  #grouping = memo(grouping);
  #matches = memo(findMatches);
  #totals = memo(construct(Totals));
  #graph = memo(construct(FlameGraph));
  #byFunction = memo((/** @type {Totals} */ totals) => totals.byFunction());
  #around = memo((/** @type {Totals} */ totals, /** @type {number} */ f) => totals.around(f));
  #nameIndex = memo((/** @type {string} */ name) => this.profile.names.indexOf(name));

  /** @param {Profile} profile @param {Store} store */
  constructor(profile, store) {
    this.profile = profile;
    this.store = store;
    this.functionColors = functionColors(profile);
  }

  get event() {
    const { events, opening } = this.profile;
    /** @param {string} name */
    const named = (name) => events.find((event) => event.name === name);
    return named(this.store.state.event) ?? named(opening.event) ?? events[0];
  }

  /** Each sample's weight on the timeline, which also shows what it has not selected. */
  get timelineWeights() {
    const { state, labels } = this.store.state;
    const event = this.profile.events.indexOf(this.event);
    return this.#weightsOfKind(this.profile, event, state, labels);
  }

  /** Each sample's weight in all other views. */
  get weights() {
    const { range, threads } = this.store.state;
    return this.#weightsWithin(this.profile, this.timelineWeights, range, threads);
  }

  get totals() {
    return this.#totals(this.profile, this.weights);
  }

  get byFunction() {
    return this.#byFunction(this.totals);
  }

  get graph() {
    const { group, invert, lines } = this.store.state;
    const groups = this.#grouping(this.profile, group);
    return this.#graph(this.profile, this.weights, groups, invert, lines);
  }

  get matches() {
    return this.#matches(this.profile, this.store.state.search);
  }

  /** The selected function's index, or -1. */
  get selected() {
    const name = this.store.state.function;
    return name === "" ? -1 : this.#nameIndex(name);
  }

  get aroundSelected() {
    return this.selected < 0 ? null : this.#around(this.totals, this.selected);
  }
}

/**
 * @template {unknown[]} Arguments
 * @template Instance
 * @param {new (...args: Arguments) => Instance} Class
 * @returns {(...args: Arguments) => Instance}
 */
function construct(Class) {
  return (...args) => new Class(...args);
}
