// The timeline: all samples over time, above a row for each process and thread.

import { parseTracks, threadMask } from "#viewer/data/filter.js";
import { changeDetector, memo } from "#viewer/memo.js";
import { axisTicks, barChart } from "#viewer/timeline/chart.js";
import { startRangeSelection } from "#viewer/timeline/range.js";
import { Tracks } from "#viewer/timeline/tracks.js";
import { byId, el, onKeys, withBar } from "#viewer/ui/dom.js";
import { counted, isClock, percent } from "#viewer/ui/format.js";
import { VirtualList } from "#viewer/ui/list.js";
import { currentTheme } from "#viewer/ui/theme.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Track } from "#viewer/timeline/tracks.js" */

const TRACK_HEIGHT = 20;
const BIN_WIDTH = 3;
// In a bin shorter than a few intervals, a busy thread would seem to stutter.
const INTERVALS_PER_BIN = 4;

/** @param {Analysis} analysis */
export function startTimeline(analysis) {
  const { profile, store } = analysis;
  const timed = profile.endUs > 0;
  if (!timed && profile.threads.length < 2) return;
  byId("timeline").hidden = false;
  byId("timeline").classList.toggle("untimed", !timed);
  if (timed) startRangeSelection(analysis);

  const overview = byId("overview");
  const list = new VirtualList(byId("tracks"), TRACK_HEIGHT);
  const tracksOf = memo((/** @type {Float64Array} */ weights) => new Tracks(profile, weights));
  const changed = changeDetector();
  new ResizeObserver(() => store.refresh()).observe(overview);
  byId("all-threads").onclick = () => store.set({ threads: "" });

  /** @param {number} step */
  function selectNext(step) {
    const { rows } = tracksOf(analysis.timelineWeights);
    const last = [...parseTracks(store.state.threads)].pop();
    const index = Math.min(rows.length - 1, rows.findIndex((row) => row.id === last) + step);
    store.amend({ threads: rows[index]?.id ?? "" });
    list.reveal(Math.max(0, index));
  }
  onKeys(byId("tracks"), { ArrowUp: () => selectNext(-1), ArrowDown: () => selectNext(1) });

  store.subscribe(() => {
    const tracks = tracksOf(analysis.timelineWeights);
    const width = overview.clientWidth;
    if (!changed(tracks, store.state.threads, width, currentTheme(store))) return;
    const mask = threadMask(profile, store.state.threads);
    const chosen = parseTracks(store.state.threads);
    const chartOf = timed ? drawOverview(analysis, tracks, mask, width) : shareBar(tracks);
    byId("thread-count").textContent = counted(tracks.threads.length, "thread");
    list.show(tracks.rows.length, (index) => {
      const track = tracks.rows[index];
      const included = track.threads.some((thread) => mask[thread]);
      const heading = el(
        "div",
        { className: "heading", title: track.title },
        el("span", "track-name", track.name),
        el("span", "share", percent(track.weight, tracks.weight)),
      );
      heading.onclick = (click) => store.set({ threads: choose(chosen, track, click) });
      const row = el("div", `track ${track.kind}`, heading, chartOf(track, included));
      row.role = "option";
      row.ariaSelected = String(chosen.has(track.id));
      return row;
    });
  });
}

/**
 * Returns what draws the other tracks to the same scale.
 * @param {Analysis} analysis
 * @param {Tracks} tracks
 * @param {Uint8Array} mask Of the selected threads.
 * @param {number} width
 * @returns {(track: Track, included: boolean) => HTMLElement}
 */
function drawOverview({ profile: { endUs }, event }, tracks, mask, width) {
  const intervals = isClock(event) ? (endUs * 1000) / event.period : Infinity;
  const count = Math.max(1, Math.floor(Math.min(width / BIN_WIDTH, intervals / INTERVALS_PER_BIN)));
  const all = tracks.bins(tracks.threads, count);
  const peak = Math.max(...all.all);
  const selected = tracks.threads.filter((thread) => mask[thread]);
  /** @type {Parameters<typeof barChart>[0]} */
  const layers =
    selected.length === tracks.threads.length
      ? [[all, "activity"]]
      : [[all, "inactivity"], [tracks.bins(selected, count), "activity"]];
  const overview = byId("overview");
  overview.replaceChildren(barChart(layers, peak, width, overview.clientHeight));
  byId("axis").replaceChildren(...axisTicks(endUs, width));

  return (track, included) => {
    // A thread that never rests fills its row.
    const ceiling = track.threads.length === 1 ? Math.min(peak, intervals / count) : peak;
    const color = included ? "activity" : "inactivity";
    return barChart([[tracks.bins(track.threads, count), color]], ceiling, width, TRACK_HEIGHT);
  };
}

/** @param {Tracks} tracks @returns {(track: Track) => HTMLElement} */
function shareBar(tracks) {
  return (track) => withBar(el("div", ""), track.weight / tracks.weight);
}

/**
 * The selection after a click.
 * @param {Set<string>} chosen
 * @param {Track} track
 * @param {MouseEvent} click
 */
function choose(chosen, { id }, click) {
  if (!(click.ctrlKey || click.metaKey || click.shiftKey)) {
    return chosen.size === 1 && chosen.has(id) ? "" : id;
  }
  return (chosen.has(id) ? [...chosen].filter((other) => other !== id) : [...chosen, id]).join(".");
}
