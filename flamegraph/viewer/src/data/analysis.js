// What the views show, worked out from the state when first asked for and kept until it changes.

import { blame } from "#viewer/data/blame.js";
import { compareRanges, recordedComparison } from "#viewer/data/compare.js";
import { parseRange, weightsOfKind, weightsWithin } from "#viewer/data/filter.js";
import { grouping } from "#viewer/data/grouping.js";
import { applySteps, ownCodeOnly } from "#viewer/data/reshape.js";
import { findMatches } from "#viewer/data/search.js";
import { Totals, functionColors } from "#viewer/data/totals.js";
import { FlameGraph } from "#viewer/flame/graph.js";
import { TimeOrderGraph } from "#viewer/flame/time-order.js";
import { memo } from "#viewer/memo.js";

/** @import { Profile } from "#viewer/data/profile.js" */
/** @import { Store } from "#viewer/state.js" */

export class Analysis {
  #ownCodeOnly = memo(ownCodeOnly);
  #applySteps = memo(applySteps);
  #weightsOfKind = memo(weightsOfKind);
  #weightsInRange = memo(weightsWithin);
  #weightsOnThreads = memo(weightsWithin);
  #grouping = memo(grouping);
  #matches = memo(findMatches);
  #totals = memo(construct(Totals));
  #graph = memo(construct(FlameGraph));
  #timeOrder = memo(construct(TimeOrderGraph));
  #blame = memo(blame);
  #compareRanges = memo(compareRanges);
  #recordedComparison = memo(recordedComparison);
  #byFunction = memo((/** @type {Totals} */ totals) => totals.byFunction());
  #around = memo((/** @type {Totals} */ totals, /** @type {number} */ f) => totals.around(f));
  #nameIndex = memo((/** @type {string} */ name) => this.whole.names.indexOf(name));

  /** @param {Profile} whole @param {Store} store */
  constructor(whole, store) {
    /** As it was loaded. Only its tree and its samples differ from those of `profile`. */
    this.whole = whole;
    this.store = store;
    this.functionColors = functionColors(whole);
  }

  /** With the frames and samples that own code, focusing, merging and dropping have left. */
  get profile() {
    const { own, steps } = this.store.state;
    const shape = own && this.whole.hasOwnCode ? this.#ownCodeOnly(this.whole) : this.whole;
    return this.#applySteps(shape, steps);
  }

  get event() {
    const { events, opening } = this.whole;
    /** @param {string} name */
    const named = (name) => events.find((event) => event.name === name);
    return named(this.store.state.event) ?? named(opening.event) ?? events[0];
  }

  /** The stretch of time that the timeline shows. @returns {[fromUs: number, toUs: number]} */
  get timeWindow() {
    const { spanUs, endUs } = this.whole;
    return parseRange(this.store.state.window) ?? [spanUs[0], Math.min(spanUs[1], endUs)];
  }

  /** Each sample's weight on the timeline, which also shows what it has not selected. */
  get timelineWeights() {
    const { state, labels, idle } = this.store.state;
    return this.#weightsOfKind(this.profile, this.event, state, labels, idle);
  }

  /** Each sample's weight in the range, on any thread. */
  get rangeWeights() {
    const { range } = this.store.state;
    return this.#weightsInRange(this.profile, this.event, this.timelineWeights, range, "");
  }

  /** Each sample's weight in all other views. */
  get weights() {
    const { threads } = this.store.state;
    return this.#weightsOnThreads(this.profile, this.event, this.rangeWeights, "", threads);
  }

  get totals() {
    return this.#totals(this.profile, this.weights);
  }

  get byFunction() {
    return this.#byFunction(this.totals);
  }

  get blame() {
    return this.#blame(this.profile, this.weights);
  }

  /** The flame graph, the stacks in time order or the call tree. */
  get view() {
    const { view } = this.store.state;
    return view === "tree" || (view === "time" && this.whole.endUs > 0) ? view : "flame";
  }

  /** Which list the side panel shows. */
  get list() {
    const { list, baseline } = this.store.state;
    if (list === "changes" && (baseline || this.whole.comparison)) return list;
    if (list === "memory" && this.whole.memory) return list;
    if (list === "slowest" && this.whole.slowest.length > 0) return list;
    return list === "own" && this.whole.hasOwnCode ? list : "functions";
  }

  /** @returns {FlameGraph} */
  get graph() {
    const { group, invert, lines } = this.store.state;
    const isInTimeOrder = this.view === "time";
    const groups = this.#grouping(this.profile, isInTimeOrder ? "thread" : group);
    if (isInTimeOrder) return this.#timeOrder(this.profile, this.weights, groups, lines);
    return this.#graph(this.profile, this.weights, groups, invert, lines);
  }

  /** Of the range with the baseline, or else of the two profiles that the page was made from. */
  get comparison() {
    const { baseline, range, threads } = this.store.state;
    if (!parseRange(baseline)) return this.#recordedComparison(this.whole);
    const { profile, event, timelineWeights } = this;
    return this.#compareRanges(profile, event, timelineWeights, threads, baseline, range);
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
