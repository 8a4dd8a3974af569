// The flame graph's frames as a table that unfolds. It is inverted and grouped as the graph is.

import { changeDetector } from "#viewer/memo.js";
import { byId, el, onKeys, swatch, withBar } from "#viewer/ui/dom.js";
import { fullAmount, percent } from "#viewer/ui/format.js";
import { VirtualList } from "#viewer/ui/list.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Frame } from "#viewer/flame/graph.js" */

/** @typedef {{frame: Frame, id: number, isOpen: boolean}} Row The id follows from the path. */

const ROW_HEIGHT = 22;
const INDENT = 12;
// Frames with this share open by themselves, down to a depth that can still be read.
const OPEN_SHARE = 0.1;
const OPEN_DEPTH = 200;

/** @param {Analysis} analysis */
export function startCallTree(analysis) {
  const tree = new CallTree(analysis);
  analysis.store.subscribe(() => tree.render());
}

class CallTree {
  #list = new VirtualList(byId("calls"), ROW_HEIGHT);
  #changed = changeDetector();
  /** The rows that the reader has opened or closed. @type {Map<number, boolean>} */
  #chosen = new Map();
  /** @type {Row[]} */
  #rows = [];
  #cursor = -1;

  /** @param {Analysis} analysis */
  constructor(analysis) {
    this.analysis = analysis;
    onKeys(this.#list.scroller, {
      ArrowUp: () => this.#moveTo(this.#cursor - 1),
      ArrowDown: () => this.#moveTo(this.#cursor + 1),
      ArrowRight: () => this.#unfold(this.#cursor, true),
      ArrowLeft: () => {
        const row = this.#rows[this.#cursor];
        if (row?.isOpen) this.#unfold(this.#cursor, false);
        else this.#moveTo(this.#rows.findIndex(({ frame }) => frame === row?.frame.parent));
      },
    });
  }

  render() {
    const { analysis } = this;
    byId("call-tree").hidden = analysis.view !== "tree";
    if (analysis.view === "tree" && this.#changed(analysis.graph, analysis.matches)) this.#draw();
  }

  #draw() {
    const { graph } = this.analysis;
    this.#rows = [];
    const pending = [{ frame: graph.root, id: 0 }];
    for (let next; (next = pending.pop()); ) {
      const { frame, id } = next;
      const isHeavy = frame.weight >= OPEN_SHARE * graph.root.weight && frame.depth < OPEN_DEPTH;
      const isOpen = (this.#chosen.get(id) ?? isHeavy) && graph.childrenOf(frame).length > 0;
      if (frame !== graph.root) this.#rows.push({ frame, id, isOpen });
      for (const child of isOpen ? [...graph.childrenOf(frame)].reverse() : []) {
        pending.push({ frame: child, id: Math.imul(id + 1, 0x9e3779b1) + child.key });
      }
    }
    this.#list.show(this.#rows.length, (index) => this.#row(index));
  }

  /** @param {number} index */
  #row(index) {
    const { graph, event, matches } = this.analysis;
    const { frame, isOpen } = this.#rows[index];
    const children = graph.childrenOf(frame);
    const self = frame.weight - children.reduce((sum, child) => sum + child.weight, 0);
    // In an inverted tree, the samples of the first row are those of the function itself.
    const isInnermost = frame.name >= 0 && (frame.parent?.name ?? 0) < 0;
    const weights = [frame.weight, graph.inverted ? (isInnermost ? frame.weight : 0) : self];
    const cells = weights.map((weight) => {
      const text = weight > 0 ? percent(weight, graph.root.weight) : "";
      const cell = el("span", { className: "share", title: fullAmount(event, weight) }, text);
      return withBar(cell, weight / graph.root.weight);
    });
    const fold = el("span", "fold");
    fold.style.marginLeft = `${(frame.depth - 1) * INDENT}px`;
    fold.onclick = (click) => {
      click.stopPropagation();
      this.#unfold(index, !isOpen);
    };
    const name = el("span", "call", graph.nameOf(frame) + frame.suffix);
    name.classList.toggle("match", Boolean(matches?.names[frame.name]));
    const row = el("div", "function", ...cells, fold, swatch(graph.colorOf(frame)), name);
    row.role = "treeitem";
    row.ariaLevel = String(frame.depth);
    row.ariaExpanded = children.length > 0 ? String(isOpen) : null;
    row.ariaSelected = String(index === this.#cursor);
    row.onclick = () => this.#moveTo(index);
    return row;
  }

  /** @param {number} index @param {boolean} open */
  #unfold(index, open) {
    if (!(index in this.#rows)) return;
    this.#chosen.set(this.#rows[index].id, open);
    this.#cursor = index;
    this.#draw();
  }

  /** Selects the row's function, and makes it the subtree to focus on. @param {number} index */
  #moveTo(index) {
    if (!(index in this.#rows)) return;
    const { store, whole } = this.analysis;
    const { frame } = this.#rows[index];
    this.#cursor = index;
    this.#draw();
    this.#list.reveal(index);
    store.amend({ zoom: frame.path, function: whole.names[frame.name] ?? "" });
  }
}
