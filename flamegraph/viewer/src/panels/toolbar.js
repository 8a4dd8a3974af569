// The controls above the flame graph: its shape, filters and the search box.

import { groupChoices, hasStates, labelKeys, labelValues } from "#viewer/data/grouping.js";
import { hasListings } from "#viewer/data/listings.js";
import { IDLE, STATES } from "#viewer/data/profile.js";
import { memo } from "#viewer/memo.js";
import { toggleSource } from "#viewer/panels/source.js";
import { toggleOwnCode } from "#viewer/panels/steps.js";
import { toggleShape } from "#viewer/state.js";
import { byId, el, onKeys } from "#viewer/ui/dom.js";
import { fullAmount, percent } from "#viewer/ui/format.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Store } from "#viewer/state.js" */

const VIEWS = ["flame", "time", "tree"];

/** @param {Analysis} analysis @param {string} view */
function showView({ store }, view) {
  store.set({ view, zoom: "" });
  // The keys go on working in whichever is shown.
  requestAnimationFrame(() => byId(view === "tree" ? "calls" : "flame").focus());
}

/** @param {Analysis} analysis */
export function nextView(analysis) {
  const views = VIEWS.filter((view) => !byId(`view-${view}`).hidden);
  showView(analysis, views[(views.indexOf(analysis.view) + 1) % views.length]);
}

/** @param {Analysis} analysis */
export function startToolbar(analysis) {
  const { whole: profile, store } = analysis;
  /** @param {import("#viewer/state.js").Flag} flag @param {() => void} toggle */
  const toggleButton = (flag, toggle) => {
    const button = byId(`toggle-${flag}`);
    button.onclick = toggle;
    store.subscribe(() => (button.ariaPressed = String(store.state[flag])));
  };
  toggleButton("invert", () => toggleShape(store, "invert"));
  toggleButton("lines", () => toggleShape(store, "lines"));
  for (const assembly of [false, true]) {
    const button = byId(assembly ? "toggle-assembly" : "toggle-source");
    button.onclick = () => toggleSource(analysis, assembly);
    store.subscribe(() => {
      button.ariaPressed = String(store.state.source && store.state.assembly === assembly);
    });
  }
  byId("toggle-assembly").hidden = !hasListings();
  toggleButton("table", () => store.set({ table: !store.state.table }));
  toggleButton("own", () => toggleOwnCode(analysis));
  toggleButton("idle", () => store.set({ idle: !store.state.idle }));
  toggleButton("heat", () => store.set({ heat: !store.state.heat }));
  byId("toggle-own").hidden = !profile.hasOwnCode;
  byId("view-time").hidden = profile.endUs === 0;
  for (const view of VIEWS) byId(`view-${view}`).onclick = () => showView(analysis, view);
  const hasIdle = memo((/** @type {number} */ event) =>
    profile.samples.activity.some((it, i) => it === IDLE && profile.samples.event[i] === event),
  );
  store.subscribe(() => {
    for (const view of VIEWS) byId(`view-${view}`).ariaPressed = String(view === analysis.view);
    byId("toggle-idle").hidden = !hasIdle(profile.events.indexOf(analysis.event));
    byId("toggle-invert").hidden = analysis.view === "time";
  });
  byId("toggle-lines").hidden = !profile.places.line.some((line) => line > 0);
  byId("reset-zoom").onclick = () => store.set({ zoom: "" });
  store.subscribe(() => (byId("reset-zoom").hidden = store.state.zoom === ""));

  addGroupMenu(analysis);
  addFilterMenus(analysis);
  startSearch(analysis);
}

/** @param {Analysis} analysis */
function addGroupMenu(analysis) {
  const { whole: profile, store } = analysis;
  const choices = groupChoices(profile);
  if (choices.length === 0) return;
  const menu = addMenu(store, {
    title: "Group",
    blank: "None",
    choices,
    get: () => store.state.group,
    set: (group) => store.set({ group: group ?? "", zoom: "" }),
  });
  store.subscribe(() => (menu.hidden = analysis.view === "time"));
}

/** @param {Analysis} analysis */
function addFilterMenus(analysis) {
  const { whole: profile, store } = analysis;
  const keysOf = memo(labelKeys);
  if (hasStates(profile)) {
    addMenu(store, {
      title: "State",
      blank: "Any",
      choices: STATES.map((state) => [state, state]),
      get: () => store.state.state,
      set: (state) => store.set({ state: state ?? "" }),
    });
  }
  for (const [key, values] of labelValues(profile)) {
    const menu = addMenu(store, {
      title: key,
      blank: "Any",
      choices: values.map((value) => [value, value]),
      get: () => new URLSearchParams(store.state.labels).get(key),
      set(value) {
        const labels = new URLSearchParams(store.state.labels);
        if (value === null) labels.delete(key);
        else labels.set(key, value);
        store.set({ labels: labels.toString() });
      },
    });
    store.subscribe(() => {
      menu.hidden = !menu.classList.contains("active") && !keysOf(profile, analysis.event).has(key);
    });
  }
}

/**
 * @param {Store} store
 * @param {object} menu
 * @param {string} menu.title
 * @param {string} menu.blank The first entry, whose value is null.
 * @param {[value: string, text: string][]} menu.choices
 * @param {() => string | null} menu.get
 * @param {(value: string | null) => void} menu.set
 */
function addMenu(store, { title, blank, choices, get, set }) {
  const select = el("select", { name: title }, el("option", {}, blank));
  // A label such as a trace id can have a value for each sample: list them only when asked to.
  const listChoices = () => {
    if (select.length > 1) return;
    for (const [, text] of choices) select.append(el("option", {}, text));
  };
  select.onpointerdown = select.onfocus = listChoices;
  select.onchange = () => set(choices[select.selectedIndex - 1]?.[0] ?? null);
  const menu = el("label", "menu", el("span", "", title), select);
  byId("menus").append(menu);
  store.subscribe(() => {
    const current = get();
    const index = choices.findIndex(([value]) => value === current);
    if (index >= 0) listChoices();
    select.selectedIndex = index + 1;
    menu.classList.toggle("active", index >= 0);
  });
  return menu;
}

/** @param {Analysis} analysis */
function startSearch(analysis) {
  const { store } = analysis;
  const box = /** @type {HTMLInputElement} */ (byId("search"));
  box.oninput = () => store.amend({ search: box.value });
  box.onblur = () => store.endStep();
  const center = () => byId(analysis.view === "tree" ? "calls" : "flame");
  const lists = {
    own: "own-functions",
    functions: "functions",
    slowest: "slowest",
    changes: "changes",
    memory: "list-memory",
  };
  onKeys(box, {
    Enter: () => (store.state.table ? byId(lists[analysis.list]) : center()).focus(),
    Escape() {
      store.set({ search: "" });
      center().focus();
    },
  });
  store.subscribe(() => {
    const { graph, matches, event } = analysis;
    if (box.value !== store.state.search) box.value = store.state.search;
    const weight = matches ? graph.matchedWeight(graph.root, matches) : 0;
    const share = weight > 0 ? `${percent(weight, graph.root.weight)} match` : "No match";
    byId("matched").textContent = matches ? share : "";
    byId("matched").title = fullAmount(event, weight);
  });
}
