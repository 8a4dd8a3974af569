// The keys that work anywhere on the page. page.html lists them for the reader.

import { toggleSource } from "#viewer/panels/source.js";
import { applyToSelected, focus, toggleOwnCode } from "#viewer/panels/steps.js";
import { nextView } from "#viewer/panels/toolbar.js";
import { toggleShape } from "#viewer/state.js";
import { setBaseline } from "#viewer/timeline/range.js";
import { toggleTimeZoom } from "#viewer/timeline/zoom.js";
import { byId, onKeys } from "#viewer/ui/dom.js";
import { toggleTheme } from "#viewer/ui/theme.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */

/** @param {Analysis} analysis */
export function startShortcuts(analysis) {
  const { store } = analysis;
  const help = /** @type {HTMLDialogElement} */ (byId("help"));
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  byId("show-help").onclick = () => help.showModal();
  for (const dialog of document.querySelectorAll("dialog")) {
    // The backdrop is the only part of a dialog that its content does not cover.
    dialog.onclick = (event) => event.target === dialog && dialog.close();
  }

  function focusSearch() {
    search.focus();
    search.select();
  }

  function stepBack() {
    const { state } = store;
    if (state.search) store.set({ search: "" });
    else if (state.zoom) store.set({ zoom: "" });
    else if (state.source || state.function) store.set({ source: false, function: "" });
    else if (state.window) store.set({ window: "" });
    else store.clearFilters();
  }

  onKeys(document.body, {
    "/": focusSearch,
    "?": () => help.showModal(),
    i: () => toggleShape(store, "invert"),
    l: () => toggleShape(store, "lines"),
    s: () => toggleSource(analysis),
    a: () => toggleSource(analysis, true),
    f: () => store.set({ table: !store.state.table }),
    o: () => toggleOwnCode(analysis),
    w: () => store.set({ idle: !store.state.idle }),
    v: () => nextView(analysis),
    r: () => focus(analysis),
    m: () => applyToSelected(analysis, "merge"),
    x: () => applyToSelected(analysis, "drop"),
    z: () => toggleTimeZoom(analysis),
    h: () => store.set({ heat: !store.state.heat }),
    b: () => setBaseline(analysis),
    d: () => toggleTheme(store),
    Escape: stepBack,
  });
  // The browser's own search would find only the few labels that are in view.
  addEventListener("keydown", (event) => {
    if (event.key !== "f" || !(event.ctrlKey || event.metaKey) || event.target === search) return;
    event.preventDefault();
    focusSearch();
  });
}
