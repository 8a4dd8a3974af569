// The timeline: all samples over time, above a row for each process, pool and thread.

import { parseTracks, threadMask } from "#viewer/data/filter.js";
import { changeDetector, memo } from "#viewer/memo.js";
import { axisTicks, barChart } from "#viewer/timeline/chart.js";
import { startHeatMap } from "#viewer/timeline/heat.js";
import { pauseMarks } from "#viewer/timeline/pauses.js";
import { startRangeSelection } from "#viewer/timeline/range.js";
import { Tracks, threadWeights, weightOf } from "#viewer/timeline/tracks.js";
import { startZoom } from "#viewer/timeline/zoom.js";
import { byId, el, onKeys, withBar } from "#viewer/ui/dom.js";
import { counted, fullAmount, isClock, percent } from "#viewer/ui/format.js";
import { VirtualList } from "#viewer/ui/list.js";
import { currentTheme } from "#viewer/ui/theme.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Track } from "#viewer/timeline/tracks.js" */

/** @typedef {{track: Track, depth: number, isOpen: boolean}} Row */

const TRACK_HEIGHT = 20;
const INDENT = 12;
const BIN_WIDTH = 3;
// In a bin shorter than a few intervals, a busy thread would seem to stutter.
const INTERVALS_PER_BIN = 4;
// The threads of a larger pool would push all other rows out of sight.
const LARGEST_OPEN_POOL = 8;
const KEPT_CHARTS = 100;

/** @param {Analysis} analysis */
export function startTimeline(analysis) {
  const { whole, store } = analysis;
  const timed = whole.endUs > 0;
  if (!timed && whole.threads.length < 2) return;
  byId("timeline").hidden = false;
  byId("timeline").classList.toggle("untimed", !timed);
  const timeline = new Timeline(analysis);
  store.subscribe(() => timeline.render());
  if (!timed) return;
  startHeatMap(analysis, () => timeline.tracks);
  startRangeSelection(analysis);
  startZoom(analysis);
}

class Timeline {
  #list = new VirtualList(byId("tracks"), TRACK_HEIGHT);
  #tracks = memo(
    (/** @type {ConstructorParameters<typeof Tracks>} */ ...args) => new Tracks(...args),
  );
  #threadWeights = memo(threadWeights);
  #chartsChanged = changeDetector();
  #rowsChanged = changeDetector();
  /** The pools that the reader has opened or closed. @type {Map<string, boolean>} */
  #opened = new Map();
  /** @type {Row[]} */
  #rows = [];
  /** The id of the row that the keys act on. */
  #cursor = "";
  /** @type {(track: Track) => HTMLElement} */
  #chartOf = () => el("div", "");

  /** @param {Analysis} analysis */
  constructor(analysis) {
    this.analysis = analysis;
    const { store } = analysis;
    new ResizeObserver(() => store.refresh()).observe(byId("overview"));
    byId("all-threads").onclick = () => store.set({ threads: "" });
    /** @param {string} key @param {number} step */
    const arrow = (key, step) => ({
      [key]: () => store.amend({ threads: this.#move(step) }),
      [`Shift+${key}`]: () => {
        const ids = [...parseTracks(store.state.threads), this.#cursor, this.#move(step)];
        store.amend({ threads: [...new Set(ids.filter(Boolean))].join(".") });
      },
      [`Ctrl+${key}`]: () => this.#move(step),
    });
    onKeys(byId("tracks"), {
      ...arrow("ArrowUp", -1),
      ...arrow("ArrowDown", 1),
      ArrowLeft: () => this.#open(this.#cursor, false),
      ArrowRight: () => this.#open(this.#cursor, true),
      " ": () => store.set({ threads: toggle(store.state.threads, this.#cursor) }),
    });
  }

  get tracks() {
    const { profile, event, timelineWeights } = this.analysis;
    return this.#tracks(profile, event, timelineWeights);
  }

  render() {
    const { tracks, analysis } = this;
    const { store, whole, matches, rangeWeights } = analysis;
    const { threads, window, heat } = store.state;
    const width = byId("overview").clientWidth;
    const newCharts = this.#chartsChanged(
      tracks,
      threads,
      window,
      matches,
      width,
      currentTheme(store),
    );
    if (newCharts && whole.endUs > 0) this.#drawOverview(width);
    if (!this.#rowsChanged(this.#chartOf, tracks, threads, rangeWeights, heat)) return;
    byId("thread-count").textContent = counted(tracks.threads.length, "thread");
    this.#drawRows();
  }

  /** Also sets what draws the other tracks to the same scale. @param {number} width */
  #drawOverview(width) {
    const { tracks } = this;
    const { event, matches, timeWindow, whole, store } = this.analysis;
    const mask = threadMask(whole, store.state.threads);
    // One thread's weight if it never rests, or never stops waiting.
    const fullWeight =
      event.unit === "nanoseconds"
        ? ((timeWindow[1] - timeWindow[0]) * 1000) / event.period
        : Infinity;
    const most = isClock(event) ? fullWeight / INTERVALS_PER_BIN : Infinity;
    const count = Math.max(1, Math.floor(Math.min(width / BIN_WIDTH, most)));
    /** @param {number[]} threads */
    const binsOf = (threads) => tracks.bins(threads, timeWindow, count, matches);
    const all = binsOf(tracks.threads);
    const peak = Math.max(...all.all);
    const selected = tracks.threads.filter((thread) => mask[thread]);
    /** @type {Parameters<typeof barChart>[0]} */
    const layers =
      selected.length === tracks.threads.length
        ? [[all, "activity"]]
        : [
            [all, "inactivity"],
            [binsOf(selected), "activity"],
          ];
    const overview = byId("overview");
    overview.replaceChildren(
      barChart(layers, event, peak, width, overview.clientHeight),
      ...pauseMarks(whole.pauses, timeWindow, width),
    );
    byId("axis").replaceChildren(...axisTicks(timeWindow, width));

    // Dragging a range changes each row's share, but not its chart.
    /** @type {Map<Track, HTMLElement>} */
    const charts = new Map();
    this.#chartOf = (track) => {
      const ceiling = Math.min(peak, (track.threads.length * fullWeight) / count);
      const color = track.threads.some((thread) => mask[thread]) ? "activity" : "inactivity";
      const chart =
        charts.get(track) ??
        barChart([[binsOf(track.threads), color]], event, ceiling, width, TRACK_HEIGHT);
      if (charts.size < KEPT_CHARTS) charts.set(track, chart);
      return chart;
    };
  }

  #drawRows() {
    const { tracks } = this;
    const { profile, event, rangeWeights, store } = this.analysis;
    const chosen = parseTracks(store.state.threads);
    /** @param {Track} track @param {number} depth @returns {Row[]} */
    const unfold = (track, depth) => {
      const isSmall = track.id.startsWith("p") || track.parts.length <= LARGEST_OPEN_POOL;
      const isOpen =
        this.#opened.get(track.id) ?? (isSmall || track.parts.some(({ id }) => chosen.has(id)));
      const parts = isOpen ? track.parts.flatMap((part) => unfold(part, depth + 1)) : [];
      return [{ track, depth, isOpen }, ...parts];
    };
    this.#rows = tracks.roots.flatMap((track) => unfold(track, 0));
    const weights = this.#threadWeights(profile, rangeWeights);
    const all = weightOf(tracks.threads, weights);
    this.#list.show(this.#rows.length, (index) => {
      const { track, depth, isOpen } = this.#rows[index];
      const weight = weightOf(track.threads, weights);
      const fold = el("span", "fold");
      fold.style.marginLeft = `${depth * INDENT}px`;
      const heading = el(
        "div",
        { className: "heading", title: `${track.title}\n${fullAmount(event, weight)}` },
        fold,
        el("span", track.id.startsWith("p") ? "track-name" : "track-name thread", track.name),
        el("span", "share", percent(weight, all)),
      );
      heading.onclick = (click) => {
        this.#cursor = track.id;
        if (click.target === fold && track.parts.length > 0) this.#open(track.id, !isOpen);
        else store.set({ threads: choose(store.state.threads, track.id, click) });
      };
      const chart = profile.endUs > 0 ? this.#chartOf(track) : withBar(el("div", ""), weight / all);
      const row = el("div", track.id === this.#cursor ? "track cursor" : "track", heading, chart);
      row.role = "option";
      row.ariaExpanded = track.parts.length > 0 ? String(isOpen) : null;
      row.ariaSelected = String(chosen.has(track.id));
      return row;
    });
  }

  /**
   * Gives the id of the row that it moves to. Above the first there is none.
   * @param {number} step
   */
  #move(step) {
    const current = this.#rows.findIndex(({ track }) => track.id === this.#cursor);
    const index = Math.min(this.#rows.length - 1, current + step);
    this.#cursor = this.#rows[index]?.track.id ?? "";
    this.#drawRows();
    this.#list.reveal(Math.max(0, index));
    return this.#cursor;
  }

  /** @param {string} id @param {boolean} open */
  #open(id, open) {
    this.#opened.set(id, open);
    this.#drawRows();
  }
}

/**
 * The selection after a click.
 * @param {string} threads
 * @param {string} id
 * @param {MouseEvent} click
 */
function choose(threads, id, click) {
  if (click.ctrlKey || click.metaKey || click.shiftKey) return toggle(threads, id);
  return threads === id ? "" : id;
}

/** @param {string} threads @param {string} id */
function toggle(threads, id) {
  const chosen = parseTracks(threads);
  if (!chosen.delete(id) && id !== "") chosen.add(id);
  return [...chosen].join(".");
}
