// Chooses the longest spelling of a frame's name that fits its box.

import { byId, el } from "#viewer/ui/dom.js";
import { fileName } from "#viewer/ui/format.js";
import { splitName } from "#viewer/ui/names.js";

/** @import { FlameGraph, Frame } from "#viewer/flame/graph.js" */

/** @typedef {[qualifier: string, method: string]} Label */

const NARROWEST_LABEL = 20;

const ruler = /** @type {CanvasRenderingContext2D} */ (el("canvas", "").getContext("2d"));
const { fontSize, fontFamily } = getComputedStyle(byId("flame-labels"));
ruler.font = `${fontSize} ${fontFamily}`;

/** @type {Map<string, {label: Label, width: number}[]>} */
const measured = new Map();

/**
 * If not even the method fits, the style sheet cuts its end.
 * @param {FlameGraph} graph
 * @param {Frame} frame
 * @param {number} room In pixels.
 * @returns {Label | null}
 */
export function fitLabel(graph, frame, room) {
  if (room < NARROWEST_LABEL) return null;
  const name = graph.nameOf(frame);
  let choices = measured.get(name + frame.suffix);
  if (choices === undefined) {
    choices = spellings(name, frame.suffix).map((label) => ({
      label,
      width: ruler.measureText(label.join("")).width,
    }));
    measured.set(name + frame.suffix, choices);
  }
  return (choices.find(({ width }) => width <= room) ?? choices[choices.length - 1]).label;
}

/** Longest first. @param {string} name @param {string} suffix @returns {Label[]} */
function spellings(name, suffix) {
  const { scope, owner, method, file } = splitName(name);
  const line = /:\d+(?=\)$)/.exec(suffix)?.[0] ?? "";
  const qualifier = name.startsWith(scope + owner) ? scope + owner : "";
  return [
    [qualifier, name.slice(qualifier.length) + suffix],
    [scope + owner, file ? `${method} (${fileName(file)})` : method + line],
    [owner, method + line],
    ["", method + line],
  ];
}
