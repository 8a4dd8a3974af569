// The functions of a comparison, the real changes first.

import { verdict } from "#viewer/data/compare.js";
import { changeDetector, memo } from "#viewer/memo.js";
import { openFunction, selectByKeys } from "#viewer/panels/functions.js";
import { byId, el } from "#viewer/ui/dom.js";
import { difference } from "#viewer/ui/format.js";
import { VirtualList } from "#viewer/ui/list.js";
import { nameElement } from "#viewer/ui/names.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Comparison, Difference } from "#viewer/data/compare.js" */
/** @import { Matches } from "#viewer/data/search.js" */

const ROW_HEIGHT = 22;

/** @param {Analysis} analysis */
export function startChanges(analysis) {
  const { whole, store } = analysis;
  const list = new VirtualList(byId("changes"), ROW_HEIGHT);
  const listed = memo((/** @type {Comparison?} */ comparison, /** @type {Matches?} */ matches) => {
    const numbers = new Map(whole.names.map((name, index) => [name, index]));
    // Under `--lines` a row is a line of a function.
    const rows = (comparison?.rows ?? []).map((change) => ({
      change,
      name: numbers.get(change.name) ?? numbers.get(change.name.replace(/ \([^()]*\)$/, "")) ?? -1,
    }));
    return rows.filter(({ name }) => !matches || matches.names[name]);
  });
  const rows = () => listed(analysis.comparison, analysis.matches);
  selectByKeys(analysis, list, () => [...new Set(rows().map(({ name }) => name))]);

  const changed = changeDetector();
  store.subscribe(() => {
    const isShown = store.state.table && analysis.list === "changes";
    byId("changes-list").hidden = !isShown;
    if (!isShown || !changed(rows(), analysis.selected)) return;
    const { comparison } = analysis;
    const isQuiet = comparison?.rows.every((row) => verdict(row) === "unchanged");
    byId("changes-note").textContent = comparison
      ? `${isQuiet ? "No function changed by more than noise. " : ""}${comparison.legend}`
      : "Drag a second range on the timeline. Both need samples.";
    const shown = rows();
    list.show(shown.length, (index) => {
      const { change, name } = shown[index];
      const row = el(
        "div",
        "function",
        cell(change.self),
        cell(change.total),
        nameElement(change.name),
      );
      row.role = "option";
      row.ariaSelected = String(name >= 0 && name === analysis.selected);
      row.onclick = () => openFunction(analysis, name);
      return row;
    });
  });
}

/** @param {Difference} it */
function cell(it) {
  const kind = it.isSignificant ? (it.change > 0 ? "grew" : "shrank") : "unchanged";
  return el("span", `change ${kind}`, difference(it));
}
