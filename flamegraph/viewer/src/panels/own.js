// The program's own functions by their cost, each with what it was doing: the report's first table.

import { heaviestFirst } from "#viewer/data/totals.js";
import { changeDetector, memo } from "#viewer/memo.js";
import { functionRow, selectByKeys } from "#viewer/panels/functions.js";
import { byId, el } from "#viewer/ui/dom.js";
import { VirtualList } from "#viewer/ui/list.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Blame } from "#viewer/data/blame.js" */
/** @import { Matches } from "#viewer/data/search.js" */

const ROW_HEIGHT = 38;
const MOST_ACTIVITIES = 3;
const LEAST_ACTIVITY = 0.05;

/** @param {Analysis} analysis */
export function startOwnList(analysis) {
  const { whole, store } = analysis;
  const list = new VirtualList(byId("own-functions"), ROW_HEIGHT);
  const standIns = whole.standIns.map((place) => whole.places.name[place]);
  const ranked = memo((/** @type {Blame} */ { cost, doing }, /** @type {Matches?} */ matches) => {
    const own = heaviestFirst(cost).filter((name) => !standIns.includes(name));
    own.sort((a, b) => cost[b] - cost[a] || (whole.names[a] < whole.names[b] ? -1 : 1));
    /** @param {number} name */
    const isMatch = (name) =>
      !matches || [name, ...(doing.get(name)?.keys() ?? [])].some((it) => matches.names[it]);
    return [...own, ...standIns.filter((name) => cost[name] > 0)].filter(isMatch);
  });
  const rows = () => ranked(analysis.blame, analysis.matches);
  selectByKeys(analysis, list, rows);

  const changed = changeDetector();
  store.subscribe(() => {
    const isShown = store.state.table && analysis.list === "own";
    byId("own-list").hidden = !isShown;
    if (!isShown || !changed(rows(), analysis.selected)) return;
    const { cost, doing } = analysis.blame;
    const names = rows();
    list.show(names.length, (index) => {
      const name = names[index];
      const row = functionRow(analysis, name, cost);
      const text =
        name === standIns[1] ? "waiting for work" : describe(whole.names, doing, cost, name);
      row.classList.add("own");
      row.classList.toggle("stand-in", standIns.includes(name));
      row.append(el("span", { className: "doing", title: text }, text));
      return row;
    });
  });
}

/**
 * `socket read`, or `itself 60%, HashMap.resize 35%`.
 * @param {string[]} names
 * @param {Blame["doing"]} doing
 * @param {Blame["cost"]} cost
 * @param {number} owner
 */
function describe(names, doing, cost, owner) {
  const shares = [...(doing.get(owner) ?? [])].map(([name, weight]) => ({
    text: names[name],
    share: weight / cost[owner],
  }));
  return shares
    .sort((a, b) => b.share - a.share || (a.text < b.text ? -1 : 1))
    .filter(({ share }, rank) => rank === 0 || (rank < MOST_ACTIVITIES && share >= LEAST_ACTIVITY))
    .map(({ text, share }) => (share < 0.995 ? `${text} ${Math.round(100 * share)}%` : text))
    .join(", ");
}
