// The account of a process's memory over time, and the sites that keep growing.

import { changeDetector } from "#viewer/memo.js";
import { blankCanvas, byId, el } from "#viewer/ui/dom.js";
import { bytes } from "#viewer/ui/format.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Memory } from "#viewer/data/profile.js" */

const HEIGHT = 130;
/** For each part, on either theme. */
const COLORS = "4e9f5f 8fcf7a c9d65b 3fa7a0 b784d8 e8833a f3c08a d65f7f 6f9be0 b0a08a 8b919c"
  .split(" ")
  .map((color) => `#${color}`);
/** A limit that is more than so many times the peak would flatten the chart. */
const FURTHEST_LIMIT = 3;

/** @param {Analysis} analysis */
export function startMemory(analysis) {
  const { whole, store } = analysis;
  const { memory } = whole;
  if (!memory) return;
  const canvas = /** @type {HTMLCanvasElement} */ (byId("memory-chart"));
  const { timesUs } = memory;
  const last = timesUs.length - 1;
  /** @param {number} reading */
  const show = (reading) => {
    draw(canvas, memory, reading);
    listParts(memory, reading);
  };
  canvas.onpointermove = ({ offsetX }) => {
    const time = timesUs[0] + (offsetX / canvas.clientWidth) * (timesUs[last] - timesUs[0]);
    const later = timesUs.findIndex((other) => other >= time);
    show(later < 0 ? last : later);
  };
  canvas.onpointerleave = () => show(last);
  new ResizeObserver(() => show(last)).observe(byId("memory"));

  const sites = memory.growing.map(({ event, name, doing, bytesPerSecond }) => {
    const text = `+${bytes(bytesPerSecond)}/s  ${name}`;
    const row = el("button", { className: "site", title: `${name}\n${doing}` }, text);
    row.onclick = () => store.set({ event, search: name });
    return row;
  });
  byId("memory-growing").append(
    el("h3", "", sites.length > 0 ? "Still growing" : "No site was seen to keep growing"),
    ...sites,
    ...memory.remarks.map((remark) => el("p", "", remark)),
  );

  const changed = changeDetector();
  store.subscribe(() => {
    const isShown = store.state.table && analysis.list === "memory";
    byId("memory-list").hidden = !isShown;
    if (changed(isShown)) show(last);
  });
}

/**
 * @param {Memory} memory
 * @param {number} reading
 */
function totalAt({ parts }, reading) {
  return parts.reduce((sum, part) => sum + part.bytes[reading], 0);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Memory} memory
 * @param {number} marked
 */
function draw(canvas, memory, marked) {
  const { timesUs, parts, limit } = memory;
  const width = byId("memory").clientWidth;
  if (width === 0) return;
  const pen = blankCanvas(canvas, width, HEIGHT);
  const tops = timesUs.map((_, reading) => totalAt(memory, reading));
  const peak = Math.max(...tops);
  const showsLimit = limit > 0 && limit <= peak * FURTHEST_LIMIT;
  const scale = (HEIGHT - 6) / Math.max(peak, showsLimit ? limit : 1);
  const length = Math.max(1, timesUs[timesUs.length - 1] - timesUs[0]);
  const xs = timesUs.map((time) => ((time - timesUs[0]) / length) * width);
  for (const part of [...parts].reverse()) {
    pen.beginPath();
    pen.moveTo(0, HEIGHT);
    for (const [reading, x] of xs.entries()) pen.lineTo(x, HEIGHT - tops[reading] * scale);
    pen.lineTo(width, HEIGHT - tops[tops.length - 1] * scale);
    pen.lineTo(width, HEIGHT);
    pen.fillStyle = COLORS[part.color];
    pen.fill();
    for (const [reading, size] of part.bytes.entries()) tops[reading] -= size;
  }
  pen.fillStyle = "#e03131";
  if (showsLimit) pen.fillRect(0, HEIGHT - limit * scale - 1, width, 2);
  pen.fillStyle = getComputedStyle(canvas).color;
  if (marked < xs.length - 1) pen.fillRect(xs[marked], 0, 1, HEIGHT);
}

/**
 * @param {Memory} memory
 * @param {number} reading
 */
function listParts(memory, reading) {
  const { process, limit, timesUs, parts } = memory;
  const limited = limit > 0 ? ` of ${bytes(limit)}` : "";
  const time = `at ${(timesUs[reading] / 1e6).toFixed(1)} s`;
  byId("memory-title").textContent =
    `${process ? `${process}: ` : ""}${bytes(totalAt(memory, reading))}${limited} resident ${time}`;
  const rows = parts.map(({ name, color, bytes: sizes }) => {
    const key = el("span", "swatch");
    key.style.background = COLORS[color];
    const change = sizes[reading] - sizes[0];
    const signed = `${change < 0 ? "-" : "+"}${bytes(Math.abs(change))}`;
    const cells = [el("td", "", key, name), el("td", "", bytes(sizes[reading]))];
    return el("tr", "", ...cells, el("td", "", signed));
  });
  byId("memory-parts").replaceChildren(...rows.reverse());
}
