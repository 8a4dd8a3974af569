// The flame graph on the page: zooming, scrolling, the pointer and the keyboard.

import { ROW_HEIGHT, between, layOut } from "#viewer/flame/layout.js";
import { paint } from "#viewer/flame/paint.js";
import { hideTooltip, showTooltip } from "#viewer/flame/tooltip.js";
import { changeDetector } from "#viewer/memo.js";
import { byId, onKeys } from "#viewer/ui/dom.js";
import { revealRow } from "#viewer/ui/list.js";
import { currentTheme } from "#viewer/ui/theme.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Frame } from "#viewer/flame/graph.js" */
/** @import { Box, Window } from "#viewer/flame/layout.js" */

const ZOOM_MS = 180;
// Stacks can be thousands of frames deep. Rows further below the view wait until it nears them.
const ROWS_AHEAD = 150;
const SPARE_ROWS = 6;
const CALLERS_IN_VIEW = 3;
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

/** @param {Analysis} analysis */
export function startFlameView(analysis) {
  const view = new FlameView(analysis);
  analysis.store.subscribe(() => view.render());
}

class FlameView {
  #scroller = byId("flame");
  #content = byId("flame-content");
  #graphChanged = changeDetector();
  #shapeChanged = changeDetector();
  #pictureChanged = changeDetector();
  /** Where the boxes are once any animation has ended. @type {Box[][]} */
  #rows = [];
  /** @type {{from: Window, startMs: number} | null} */
  #animation = null;
  /** The frame under the pointer, or the one that the arrow keys moved to. @type {Frame | null} */
  #cursor = null;
  #zoom;

  /** @param {Analysis} analysis */
  constructor(analysis) {
    this.analysis = analysis;
    this.#zoom = analysis.graph.root;
    const { store } = analysis;
    new ResizeObserver(() => store.refresh()).observe(this.#scroller);
    this.#scroller.onscroll = () => store.refresh();
    this.#scroller.onblur = this.#content.onpointerleave = () => this.#point(null);
    this.#scroller.addEventListener("wheel", () => this.#point(null), { passive: true });
    this.#content.onpointermove = (event) => this.#point(this.#boxAt(event), event.clientX);
    this.#content.onclick = (event) => this.#zoomTo(this.#boxAt(event)?.frame);
    onKeys(this.#scroller, {
      ArrowUp: () => this.#move((frame) => frame.parent),
      ArrowDown: () => this.#move((frame) => this.#below(frame)),
      ArrowLeft: () => this.#move((frame) => this.#beside(frame, -1)),
      ArrowRight: () => this.#move((frame) => this.#beside(frame, 1)),
      Enter: () => this.#zoomTo(this.#cursor),
      Backspace: () => this.#zoomTo(this.#zoom.parent),
    });
    this.#scroller.focus();
  }

  render() {
    const { graph, matches, selected, store, view, comparison } = this.analysis;
    const { invert, lines, group, own, steps } = store.state;
    this.#scroller.hidden = view === "tree";
    if (view === "tree") return;
    const zoom = graph.find(store.state.zoom);
    const newGraph = this.#graphChanged(graph);
    const newZoom = zoom.path !== this.#zoom.path;
    if (newGraph || newZoom) {
      const animate = !newGraph && !reducedMotion.matches;
      this.#animation = animate ? { from: this.#zoom, startMs: performance.now() } : null;
      this.#zoom = zoom;
      this.#point(null);
    }
    if (this.#shapeChanged(invert, lines, group, own, steps, view) || newZoom) this.#scrollToZoom();

    const { scrollTop, clientHeight } = this.#scroller;
    const width = this.#content.clientWidth;
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const end = Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS;
    const window = this.#window();
    const theme = currentTheme(store);
    const looks = [matches, selected, theme, comparison];
    if (!this.#pictureChanged(window, width, first, end, ...looks)) return;

    this.#rows = layOut(graph, zoom, width, end + ROWS_AHEAD, matches?.names);
    const rows = window === zoom ? this.#rows : layOut(graph, window, width, end, matches?.names);
    // Zooming into a shallow frame must not scroll the graph from under the pointer.
    const keptHeight = scrollTop > 0 ? scrollTop + clientHeight : 0;
    this.#content.style.height = `${Math.max(this.#rows.length * ROW_HEIGHT, keptHeight)}px`;
    byId("flame-empty").hidden = rows.length > 0;
    paint(this.analysis, rows.slice(first, end), first, zoom.depth, width);
  }

  /** @returns {Window} */
  #window() {
    if (this.#animation === null) return this.#zoom;
    const progress = (performance.now() - this.#animation.startMs) / ZOOM_MS;
    if (progress >= 1) {
      this.#animation = null;
      return this.#zoom;
    }
    this.analysis.store.refresh();
    return between(this.#animation.from, this.#zoom, progress);
  }

  #scrollToZoom() {
    const { scrollTop, clientHeight } = this.#scroller;
    const top = this.#zoom.depth * ROW_HEIGHT;
    // Its callees need the lower part of the view.
    if (top + ROW_HEIGHT > scrollTop && top < scrollTop + 0.6 * clientHeight) return;
    this.#content.style.height = `${top + clientHeight}px`;
    this.#scroller.scrollTop = top - CALLERS_IN_VIEW * ROW_HEIGHT;
  }

  /** @param {Frame | null | undefined} frame */
  #zoomTo(frame) {
    if (!frame) return;
    const { store, profile } = this.analysis;
    store.set({ zoom: frame.path, function: profile.names[frame.name] ?? "" });
  }

  /** @param {MouseEvent} event */
  #boxAt({ clientX, clientY }) {
    const { left, top } = this.#content.getBoundingClientRect();
    const x = clientX - left;
    const row = this.#rows[Math.floor((clientY - top) / ROW_HEIGHT)];
    return row?.find((box) => box.left <= x && x < box.right) ?? null;
  }

  /** @param {Frame} frame */
  #below(frame) {
    return this.#rows[frame.depth + 1]?.find((box) => box.frame.parent === frame)?.frame;
  }

  /** @param {Frame} frame @param {number} step */
  #beside(frame, step) {
    const row = this.#rows[frame.depth] ?? [];
    return row[row.findIndex((box) => box.frame === frame) + step]?.frame;
  }

  /** @param {(frame: Frame) => Frame | null | undefined} next */
  #move(next) {
    const frame = next(this.#cursor ?? this.#zoom);
    const box = frame && this.#rows[frame.depth]?.find((box) => box.frame === frame);
    if (!box) return;
    revealRow(this.#scroller, (frame.depth - 1) * ROW_HEIGHT, 3 * ROW_HEIGHT);
    this.#point(box);
  }

  /** @param {Box | null} box @param {number} [pointerX] */
  #point(box, pointerX) {
    const outline = byId("flame-cursor");
    this.#cursor = box?.frame ?? null;
    outline.hidden = box === null;
    this.#content.style.cursor = box ? "pointer" : "";
    if (box === null) {
      hideTooltip();
      return;
    }
    outline.style.left = `${box.left}px`;
    outline.style.top = `${box.frame.depth * ROW_HEIGHT}px`;
    outline.style.width = `${Math.max(1, box.right - box.left - 1)}px`;
    const { left, top, bottom } = outline.getBoundingClientRect();
    showTooltip(this.analysis, box.frame, { x: pointerX ?? left, top, bottom });
  }
}
