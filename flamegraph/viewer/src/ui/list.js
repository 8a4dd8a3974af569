// A scrolling list of rows of one height, of which only those in view exist.

import { el } from "#viewer/ui/dom.js";

const SPARE_ROWS = 4;

export class VirtualList {
  /** @type {Map<number, HTMLElement>} */
  #shown = new Map();
  #content = el("div", "rows");
  #count = 0;
  /** @type {(index: number) => HTMLElement} */
  #makeRow = () => el("div", "");

  /** @param {HTMLElement} scroller @param {number} rowHeight */
  constructor(scroller, rowHeight) {
    this.scroller = scroller;
    this.rowHeight = rowHeight;
    scroller.append(this.#content);
    scroller.addEventListener("scroll", () => this.#fill());
    new ResizeObserver(() => this.#fill()).observe(scroller);
  }

  /** @param {number} count @param {(index: number) => HTMLElement} makeRow */
  show(count, makeRow) {
    this.#count = count;
    this.#makeRow = makeRow;
    this.#shown.clear();
    this.#content.style.height = `${count * this.rowHeight}px`;
    this.#content.replaceChildren();
    this.#fill();
  }

  /** Scrolls as little as brings a row into view. @param {number} index */
  reveal(index) {
    revealRow(this.scroller, index * this.rowHeight, this.rowHeight);
    this.#fill();
  }

  /** @param {number} index */
  center(index) {
    this.scroller.scrollTop = (index + 0.5) * this.rowHeight - this.scroller.clientHeight / 2;
    this.#fill();
  }

  #fill() {
    const { scrollTop, clientHeight } = this.scroller;
    const first = Math.max(0, Math.floor(scrollTop / this.rowHeight) - SPARE_ROWS);
    const end = Math.min(this.#count, (scrollTop + clientHeight) / this.rowHeight + SPARE_ROWS);
    for (const [index, row] of this.#shown) {
      if (index >= first && index < end) continue;
      row.remove();
      this.#shown.delete(index);
    }
    /** @type {HTMLElement | null} */
    let previous = null;
    for (let index = first; index < end; index++) {
      let row = this.#shown.get(index);
      if (row === undefined) {
        row = this.#makeRow(index);
        row.style.top = `${index * this.rowHeight}px`;
        row.style.height = `${this.rowHeight}px`;
        this.#shown.set(index, row);
        if (previous) previous.after(row);
        else this.#content.prepend(row);
      }
      previous = row;
    }
  }
}

/** @param {HTMLElement} scroller @param {number} top @param {number} height */
export function revealRow(scroller, top, height) {
  const lowest = top + height - scroller.clientHeight;
  scroller.scrollTop = Math.min(top, Math.max(lowest, scroller.scrollTop));
}
