// The selected function's machine code, with its samples beside each instruction.

import { loadListings, locationsIn, weighLocations } from "#viewer/data/listings.js";
import { heaviestFirst } from "#viewer/data/totals.js";
import { changeDetector, memo } from "#viewer/memo.js";
import { LINE_HEIGHT, sampledRow } from "#viewer/panels/source.js";
import { byId, el, onKeys } from "#viewer/ui/dom.js";
import { VirtualList } from "#viewer/ui/list.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Listing } from "#viewer/data/listings.js" */

/** @param {Analysis} analysis */
export function startAssembly(analysis) {
  const panel = new AssemblyPanel(analysis);
  analysis.store.subscribe(() => panel.render());
}

/** The innermost say most, and a tooltip has them all. @param {string[]} scopes */
function scopesCell(scopes) {
  const shown = scopes.length > 2 ? ["…", ...scopes.slice(-2)] : scopes;
  const text = shown.join(" > ") || "(no line)";
  return el("span", { className: "scopes", title: scopes.join("\n") }, text);
}

class AssemblyPanel {
  #list = new VirtualList(byId("assembly-lines"), LINE_HEIGHT);
  #menu = /** @type {HTMLSelectElement} */ (byId("assembly-body"));
  #changed = changeDetector();
  #functionChanged = changeDetector();
  #subjectChanged = changeDetector();
  #load = memo(loadListings);
  /** The function's rows that have samples, heaviest first, and the one that was jumped to. */
  #hotRows = { rows: [0], at: 0 };

  /** @param {Analysis} analysis */
  constructor(analysis) {
    this.analysis = analysis;
    byId("close-assembly").onclick = () => analysis.store.set({ source: false });
    byId("next-instruction").onclick = () => this.#nextHotRow();
    onKeys(document.body, { n: () => this.#nextHotRow() });
    this.#menu.onchange = async () => this.#showListing(await this.#load());
  }

  async render() {
    const { store, selected, weights } = this.analysis;
    const isOpen = store.state.source && store.state.assembly;
    byId("assembly").hidden = !isOpen;
    if (!this.#changed(isOpen, selected, weights) || !isOpen) return;
    const listings = await this.#load();
    this.#fillMenu(listings);
    this.#showListing(listings);
  }

  /** A function may be inlined in many others, and compiled many times. @param {Listing[]} all */
  #fillMenu(all) {
    const { profile, selected, weights } = this.analysis;
    const parts = all.map((listing) => locationsIn(profile, listing.locations, selected));
    const { self, total } = weighLocations(profile, weights, parts);
    const lacksCode = (/** @type {number} */ index) => Number(all[index].problem !== "");
    const order = heaviestFirst(total).sort(
      (a, b) => lacksCode(a) - lacksCode(b) || self[b] - self[a],
    );
    const chosen = this.#functionChanged(selected) ? -1 : Number(this.#menu.value || -1);
    this.#menu.replaceChildren(
      ...order.map((index) =>
        el("option", { value: String(index), selected: index === chosen }, all[index].title),
      ),
    );
    this.#menu.disabled = order.length < 2;
    this.#menu.hidden = order.length === 0;
  }

  /** @param {Listing[]} all */
  #showListing(all) {
    const { profile, selected, weights } = this.analysis;
    /** @type {Listing | undefined} */
    const listing = all[Number(this.#menu.value || -1)];
    const rows = listing?.rows ?? [];
    const locations = rows.map((row) => row[3]);
    const { self, total } = weighLocations(profile, weights, locations);
    const peak = total.reduce((most, weight) => Math.max(most, weight), 0);
    this.#list.show(rows.length, (index) => {
      const [address, text, scopes] = rows[index];
      const weight = total[index] > 0 ? { self: self[index], total: total[index] } : undefined;
      const isRepeat = !weight && String(rows[index - 1]?.[2]) === String(scopes);
      const place = isRepeat ? el("span", "") : scopesCell(scopes);
      const cells = [el("span", "number", address), el("code", "", text), place];
      return sampledRow(this.analysis, weight, peak, cells);
    });

    byId("assembly-note").textContent = this.#note(listing);
    const hot = heaviestFirst(total)
      .filter((index) => locationsIn(profile, locations[index], selected).length > 0)
      .sort((a, b) => self[b] - self[a]);
    byId("next-instruction").hidden = hot.length < 2;
    this.#hotRows = { rows: hot, at: 0 };
    if (this.#subjectChanged(selected, listing)) this.#list.center(hot[0] ?? 0);
  }

  /** Says what is not shown, and why. @param {Listing | undefined} listing */
  #note(listing) {
    const { selected, byFunction } = this.analysis;
    if (selected < 0) return "Select a function to see its machine code.";
    if (listing?.problem) return `Not shown: ${listing.problem}.`;
    if (listing) {
      const hasBlanks = listing.rows.some((row) => row[1].includes("?"));
      return hasBlanks ? "? is a wide constant, which the recording leaves out." : "";
    }
    if (byFunction.total[selected] === 0) return "This function has no samples in the selection.";
    return "This page has only the hottest machine code. Try stacktick report --asm FUNCTION.";
  }

  #nextHotRow() {
    const hot = this.#hotRows;
    if (hot.rows.length === 0) return;
    hot.at = (hot.at + 1) % hot.rows.length;
    this.#list.center(hot.rows[hot.at]);
  }
}
