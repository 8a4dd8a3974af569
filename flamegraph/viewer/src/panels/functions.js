// The table of functions. A search narrows it.

import { heaviestFirst } from "#viewer/data/totals.js";
import { changeDetector, memo } from "#viewer/memo.js";
import { byId, el, onKeys, swatch, withBar } from "#viewer/ui/dom.js";
import { count, fullAmount, percent } from "#viewer/ui/format.js";
import { VirtualList } from "#viewer/ui/list.js";
import { nameElement } from "#viewer/ui/names.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Matches } from "#viewer/data/search.js" */
/** @import { Tally } from "#viewer/data/totals.js" */

const ROW_HEIGHT = 22;
const LISTS = ["own", "functions", "slowest", "memory", "changes"];
/** Each column, and the order in which it sorts until a minus sign reverses it. */
const COLUMNS = { self: "descending", total: "descending", name: "ascending" };

/** @param {Analysis} analysis */
export function startFunctionTable(analysis) {
  const { whole: profile, store } = analysis;
  const list = new VirtualList(byId("functions"), ROW_HEIGHT);
  const sorted = memo(sortFunctions);
  const rows = () => sorted(profile.names, analysis.byFunction, analysis.matches, store.state.sort);
  for (const column of Object.keys(COLUMNS)) {
    byId(`sort-${column}`).onclick = () =>
      store.amend({ sort: store.state.sort === column ? `-${column}` : column });
  }

  selectByKeys(analysis, list, rows);
  for (const name of LISTS) byId(`list-${name}`).onclick = () => store.set({ list: name });

  const changed = changeDetector();
  const orderChanged = changeDetector();
  const selectionChanged = changeDetector();
  store.subscribe(() => {
    const { table, sort } = store.state;
    byId("side").hidden = !table;
    for (const name of LISTS) byId(`list-${name}`).ariaPressed = String(name === analysis.list);
    byId("list-own").hidden = !profile.hasOwnCode;
    byId("list-changes").hidden = !(profile.comparison || store.state.baseline);
    byId("list-slowest").hidden = profile.slowest.length === 0;
    byId("list-memory").hidden = !profile.memory;
    byId("lists").hidden = LISTS.filter((name) => !byId(`list-${name}`).hidden).length < 2;
    byId("functions-list").hidden = analysis.list !== "functions";
    if (!table || analysis.list !== "functions" || !changed(rows(), analysis.selected)) return;
    for (const [column, order] of Object.entries(COLUMNS)) {
      const reverse = order === "ascending" ? "descending" : "ascending";
      byId(`sort-${column}`).ariaSort =
        sort === column ? order : sort === `-${column}` ? reverse : null;
    }
    const names = rows();
    byId("function-count").textContent = count(names.length);
    if (orderChanged(sort, analysis.matches)) list.scroller.scrollTop = 0;
    const { self, total } = analysis.byFunction;
    list.show(names.length, (i) => functionRow(analysis, names[i], self, total));
    if (selectionChanged(analysis.selected) && names.includes(analysis.selected)) {
      // After the panel below has taken its room.
      queueMicrotask(() => list.reveal(names.indexOf(analysis.selected)));
    }
  });
}

/**
 * The arrows select a list's functions in turn, and Enter opens one.
 * @param {Analysis} analysis
 * @param {VirtualList} list
 * @param {() => number[]} rows
 */
export function selectByKeys(analysis, list, rows) {
  /** @param {number} step */
  function selectNext(step) {
    const index = Math.max(0, rows().indexOf(analysis.selected) + step);
    const name = analysis.whole.names[rows()[index]];
    if (name === undefined) return;
    analysis.store.amend({ function: name });
    list.reveal(index);
  }
  onKeys(list.scroller, {
    ArrowUp: () => selectNext(-1),
    ArrowDown: () => selectNext(1),
    Enter: () => openFunction(analysis, analysis.selected < 0 ? rows()[0] : analysis.selected),
  });
}

/**
 * A function's name after its share in each column. A click opens it.
 * @param {Analysis} analysis
 * @param {number} name
 * @param {Float64Array[]} columns
 */
export function functionRow(analysis, name, ...columns) {
  const { profile, event, totals } = analysis;
  const cells = columns.map((column) => {
    const weight = column[name];
    const text = weight > 0 ? percent(weight, totals.weight) : "";
    const cell = el("span", { className: "share", title: fullAmount(event, weight) }, text);
    return withBar(cell, weight / peakOf(column));
  });
  const color = swatch(analysis.functionColors[name]);
  const row = el("div", "function", ...cells, color, nameElement(profile.names[name]));
  row.role = "option";
  row.ariaSelected = String(name === analysis.selected);
  row.onclick = () => openFunction(analysis, name);
  return row;
}

/** @type {WeakMap<Float64Array, number>} */
const peaks = new WeakMap();

/** What fills a column's bar. In a flat profile no share is large. @param {Float64Array} column */
function peakOf(column) {
  const peak = peaks.get(column) ?? column.reduce((most, weight) => Math.max(most, weight), 1);
  peaks.set(column, peak);
  return peak;
}

/**
 * Selects a function, and shows its source if the page has it.
 * @param {Analysis} analysis
 * @param {number | undefined} name
 */
export function openFunction({ whole: { names, places, files }, store }, name) {
  if (name === undefined || name < 0) return;
  const hasSource = places.name.some((n, i) => n === name && files[places.file[i]].source !== null);
  store.set({ function: names[name], source: store.state.source || hasSource });
}

/**
 * @param {string[]} names
 * @param {Tally} tally
 * @param {Matches | null} matches
 * @param {string} sort
 */
function sortFunctions(names, { self, total }, matches, sort) {
  const rows = heaviestFirst(total).filter((name) => !matches || matches.names[name]);
  if (sort.endsWith("self")) rows.sort((a, b) => self[b] - self[a]);
  if (sort.endsWith("name")) rows.sort((a, b) => (names[a] < names[b] ? -1 : 1));
  return sort.startsWith("-") ? rows.reverse() : rows;
}
