// The legend, and how much of the profile is selected.

import { parseRange, parseTracks } from "#viewer/data/filter.js";
import { changeDetector } from "#viewer/memo.js";
import { byId, el, swatch } from "#viewer/ui/dom.js";
import { counted, fullAmount, fullName, percent } from "#viewer/ui/format.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Profile } from "#viewer/data/profile.js" */

/** @param {Analysis} analysis */
export function startFooter(analysis) {
  const { profile, store } = analysis;
  const nodeColors = profile.tree.color.subarray(1);
  profile.colors.forEach(({ label }, color) => {
    if (nodeColors.includes(color)) byId("legend").append(el("span", "", swatch(color), label));
  });

  byId("clear-selection").onclick = () => store.clearFilters();
  const changed = changeDetector();
  store.subscribe(() => {
    const { graph, event } = analysis;
    if (!changed(graph)) return;
    const { range, threads, state, labels } = store.state;
    const seconds = parseRange(range)?.map((us) => `${us / 1e6} s`);
    const filters = [
      seconds?.join(" to "),
      threads && nameTracks(profile, [...parseTracks(threads)]),
      state,
      ...[...new URLSearchParams(labels)].map((label) => label.join("=")),
    ].filter(Boolean);
    const { weight } = graph.root;
    byId("selection").hidden = filters.length === 0;
    byId("selection-text").textContent =
      `${filters.join(", ")}: ${fullAmount(event, weight)} (${percent(weight, event.weight)})`;
  });
}

/** @param {Profile} profile @param {string[]} tracks */
function nameTracks({ threads, processes }, tracks) {
  const [first = ""] = tracks;
  const subject = (first.startsWith("p") ? processes : threads)[Number(first.slice(1))];
  return tracks.length === 1 && subject ? fullName(subject) : counted(tracks.length, "row");
}
