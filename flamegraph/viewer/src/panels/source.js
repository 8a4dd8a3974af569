// The selected function's source, with its samples beside each line.

import { hasListings } from "#viewer/data/listings.js";
import { NATIVE_METHOD, loadSource } from "#viewer/data/profile.js";
import { heaviestFirst } from "#viewer/data/totals.js";
import { changeDetector, memo } from "#viewer/memo.js";
import { highlight } from "#viewer/panels/syntax.js";
import { byId, el, onKeys, withBar } from "#viewer/ui/dom.js";
import { fileName, fullAmount, measure, percent } from "#viewer/ui/format.js";
import { VirtualList } from "#viewer/ui/list.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Tally } from "#viewer/data/totals.js" */

export const LINE_HEIGHT = 19;

/**
 * With nothing selected, opens the hottest function: for the source, the hottest that has lines.
 * @param {Analysis} analysis
 * @param {boolean} assembly Whether to show machine code, which takes the source's place.
 */
export function toggleSource(analysis, assembly = false) {
  const { profile, store } = analysis;
  if (assembly && !hasListings()) return;
  if (store.state.source && store.state.assembly === assembly) {
    store.set({ source: false });
  } else if (analysis.selected >= 0) {
    store.set({ source: true, assembly });
  } else {
    const withLines = new Set(profile.places.name.filter((_, i) => profile.places.line[i] > 0));
    const names = heaviestFirst(analysis.byFunction.self);
    const hottest = names.find((name) => assembly || withLines.has(name));
    store.set({ source: true, assembly, function: profile.names[hottest ?? -1] ?? "" });
  }
}

/**
 * A line or an instruction, after its self and total weights.
 * @param {Analysis} analysis
 * @param {{self: number, total: number} | undefined} weight
 * @param {number} peak The total of the hottest row.
 * @param {HTMLElement[]} cells
 */
export function sampledRow({ event, totals }, weight, peak, cells) {
  const shares = [weight?.self, weight?.total].map((w) => {
    if (!w) return el("span", "share");
    const title = `${percent(w, totals.weight)} of the selection`;
    return withBar(el("span", { className: "share", title }, measure(event, w)), w / peak);
  });
  const row = el("div", "line", ...shares, ...cells);
  if (weight) row.style.setProperty("--heat", String(0.06 + (0.2 * weight.total) / peak));
  return row;
}

/** @param {Analysis} analysis */
export function startSource(analysis) {
  const panel = new SourcePanel(analysis);
  analysis.store.subscribe(() => panel.render());
}

class SourcePanel {
  #list = new VirtualList(byId("source-lines"), LINE_HEIGHT);
  #fileMenu = /** @type {HTMLSelectElement} */ (byId("source-file"));
  #changed = changeDetector();
  #subjectChanged = changeDetector();
  #load = memo(async (/** @type {number} */ source) => highlight(await loadSource(source)));
  /** The rows that have samples, heaviest first, and the one that was jumped to. */
  #hotRows = { rows: [0], at: 0 };
  #latestRequest = 0;

  /** @param {Analysis} analysis */
  constructor(analysis) {
    this.analysis = analysis;
    byId("close-source").onclick = () => analysis.store.set({ source: false });
    byId("next-line").onclick = () => this.#nextHotLine();
    onKeys(document.body, { n: () => this.#nextHotLine() });
    this.#fileMenu.onchange = () => this.#showFile();
  }

  /** None while the panel is hidden. */
  get #places() {
    const { source, assembly } = this.analysis.store.state;
    return source && !assembly ? this.analysis.aroundSelected?.places : null;
  }

  render() {
    const { store, profile, selected } = this.analysis;
    byId("source").hidden = !store.state.source || store.state.assembly;
    const places = this.#places;
    if (!this.#changed(places)) return;
    byId("source-name").textContent = profile.names[selected] ?? "Source";
    // Functions in different files can share a name.
    const hottest = places ? heaviestFirst(places.total) : [];
    const files = [...new Set(hottest.map((place) => profile.places.file[place]))];
    this.#fileMenu.replaceChildren(
      ...files.map((file) => {
        const { path } = profile.files[file];
        return el("option", { value: String(file) }, files.length > 1 ? path : fileName(path));
      }),
    );
    this.#fileMenu.disabled = files.length < 2;
    this.#showFile();
  }

  async #showFile() {
    const { profile, selected } = this.analysis;
    const request = ++this.#latestRequest;
    const places = this.#places;
    const file = Number(this.#fileMenu.value || -1);
    const { path = "", source = null } = profile.files[file] ?? {};
    this.#fileMenu.hidden = path === "";
    this.#fileMenu.title = path;
    const text = source === null ? null : await this.#load(source);
    if (request !== this.#latestRequest) return;

    const weights = places ? weightsByLine(this.analysis, places, file) : new Map();
    const sampled = [...weights.keys()].filter((line) => line > 0);
    const fits = sampled.every((line) => line <= (text?.length ?? 0));
    const lines = text && fits ? text.map((_, i) => i + 1) : [...sampled].sort((a, b) => a - b);
    const rowOf = new Map(lines.map((line, row) => [line, row]));
    const peak = Math.max(0, ...sampled.map((line) => weights.get(line).total));
    this.#list.show(lines.length, (row) => {
      const code = fits && text ? text[lines[row] - 1] : [];
      const tokens = code.map(([kind, text]) => (kind ? el("span", kind, text) : text));
      const cells = [el("span", "number", String(lines[row])), el("code", "", ...tokens)];
      return sampledRow(this.analysis, weights.get(lines[row]), peak, cells);
    });

    byId("source-note").textContent = this.#note(weights, path, text !== null, fits);
    const rows = sampled.map((line) => rowOf.get(line) ?? 0);
    byId("next-line").hidden = rows.length < 2;
    this.#hotRows = { rows, at: 0 };
    if (this.#subjectChanged(selected, file)) this.#list.center(rows[0] ?? 0);
  }

  /**
   * Says what is not shown, and why.
   * @param {ReturnType<typeof weightsByLine>} weights
   * @param {string} path
   * @param {boolean} found
   * @param {boolean} fits
   */
  #note(weights, path, found, fits) {
    const { event, selected } = this.analysis;
    if (selected < 0) return "Select a function to see its source.";
    if (weights.size === 0) return "This function has no samples in the selection.";
    if (weights.has(NATIVE_METHOD)) return "This is a native method: its code is in its callees.";
    const unplaced = weights.get(0)?.total ?? 0;
    if (unplaced > 0 && weights.size === 1) return "The profile has no lines for this function.";
    const file = fileName(path) || "The source";
    if (!found) return `${file} is not in this page. Write the page again with --source-path DIR.`;
    if (!fits) return `${file} is shorter than the one that ran, so it is not shown.`;
    return unplaced > 0 ? `Without a line: ${fullAmount(event, unplaced)}.` : "";
  }

  #nextHotLine() {
    const hot = this.#hotRows;
    if (hot.rows.length === 0) return;
    hot.at = (hot.at + 1) % hot.rows.length;
    this.#list.center(hot.rows[hot.at]);
  }
}

/**
 * By falling self weight: a line that only calls others comes after all that do work themselves.
 * @param {Analysis} analysis
 * @param {Tally} tally
 * @param {number} file
 */
function weightsByLine({ profile: { places } }, { self, total }, file) {
  return new Map(
    heaviestFirst(total)
      .filter((place) => places.file[place] === file)
      .sort((a, b) => self[b] - self[a])
      .map((place) => [places.line[place], { self: self[place], total: total[place] }]),
  );
}
