// The legend, and how much of the profile is selected.

import { parseRange, parseTracks } from "#viewer/data/filter.js";
import { changeDetector } from "#viewer/memo.js";
import { byId, el, swatch } from "#viewer/ui/dom.js";
import { counted, fullAmount, fullName, percent, timeRange } from "#viewer/ui/format.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Profile } from "#viewer/data/profile.js" */

/** @param {Analysis} analysis */
export function startFooter(analysis) {
  const { whole: profile, store } = analysis;
  const nodeColors = profile.tree.color.subarray(1);
  profile.colors.forEach(({ label }, color) => {
    if (nodeColors.includes(color)) byId("legend").append(el("span", "", swatch(color), label));
  });

  byId("clear-selection").onclick = () => store.clearFilters();
  const changed = changeDetector();
  store.subscribe(() => {
    const { graph, event } = analysis;
    byId("legend").hidden = analysis.comparison !== null;
    byId("verdicts").hidden = analysis.comparison === null;
    if (!changed(graph)) return;
    const { range, threads, state, labels, idle, steps } = store.state;
    const span = parseRange(range);
    const filters = [
      span && timeRange(span),
      threads && nameTracks(profile, [...parseTracks(threads)]),
      state,
      !idle && "not idle",
      steps && counted(steps.split("_").length, "step"),
      ...[...new URLSearchParams(labels)].map((label) => label.join("=")),
    ].filter(Boolean);
    const { weight } = graph.root;
    const amount = fullAmount(event, weight, graph.samplesOf(graph.root));
    byId("selection").hidden = filters.length === 0;
    byId("selection-text").textContent =
      `${filters.join(", ")}: ${amount} (${percent(weight, event.weight)})`;
  });
}

/** @param {Profile} profile @param {string[]} tracks */
function nameTracks({ threads, processes }, tracks) {
  const [first = ""] = tracks;
  const pool = first.startsWith("g") && threads[Number(first.slice(1))]?.pool;
  const subject = (first.startsWith("p") ? processes : threads)[Number(first.slice(1))];
  return tracks.length === 1 && subject ? pool || fullName(subject) : counted(tracks.length, "row");
}
