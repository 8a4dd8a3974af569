// Reads the profile that flamegraph/src/html/ embedded in the page.

import { buildTree } from "#viewer/data/tree.js";
import { byId } from "#viewer/ui/dom.js";

/** @import { State } from "#viewer/state.js" */

/**
 * @typedef {object} ProfileEvent
 * @property {string} name
 * @property {"count" | "nanoseconds" | "bytes"} unit
 * @property {number} period
 * @property {number} weight Of all its samples in the page.
 * @property {boolean} isCounted Whether the number of samples is known.
 * @property {[figure: string, words: string][]} headline
 * @property {[label: string, text: string][]} facts The text report's header.
 * @property {string[]} troubles
 * @property {string | null} selected How much of it is in the page, unless all is.
 *
 * @typedef {object} Process
 * @property {string} frame How the process is spelled as the first frame of a stack.
 * @property {string} program
 * @property {string} command
 * @property {string} runtime
 *
 * @typedef {object} Thread
 * @property {number} process
 * @property {string} name
 * @property {string} pool
 * @property {string} frame How the thread is spelled as the first frame of a stack.
 *
 * @typedef {object} Pause
 * @property {number} startUs
 * @property {number} lengthNs
 * @property {number} reachingNs Its time to safepoint.
 * @property {string} cause
 *
 * @typedef {object} Span
 * @property {string} name
 * @property {number[]} threads Its thread, once for each name that it has had.
 * @property {number} startUs
 * @property {number} lengthNs
 *
 * @typedef {object} Memory The account of one process.
 * @property {string | null} process
 * @property {number} limit Its container's, or 0.
 * @property {number[]} timesUs
 * @property {{name: string, color: number, bytes: number[]}[]} parts
 * @property {{event: string, name: string, doing: string, bytesPerSecond: number}[]} growing
 * @property {string[]} remarks
 *
 * @typedef {object} Description
 * @property {string} title
 * @property {number} startUnixMs
 * @property {number} durationUs
 * @property {[from: number, to: number]} spanUs The time that the page was written for.
 * @property {string} chosenBy The options that left samples or frames out.
 * @property {ProfileEvent[]} events
 * @property {Process[]} processes
 * @property {Thread[]} threads
 * @property {[key: string, value: string][][]} labelSets The first is empty.
 * @property {Pause[]} pauses The longest first.
 * @property {Span[]} slowest Likewise.
 * @property {Memory | null} memory
 * @property {string[]} names Of functions, each once.
 * @property {{path: string, source: number | null}[]} files
 * @property {{label: string, light: string, dark: string}[]} colors
 * @property {{place: number, color: number, hasOwner: boolean}[]} activities
 * @property {[noOwnCode: number, idle: number]} standIns The places of such samples.
 * @property {boolean} hasOwnCode Whether it can be told from other code.
 * @property {boolean} countsFailures
 * @property {{rows: import("#viewer/data/compare.js").Change[], legend: string} | null} comparison
 * @property {Pick<State, "event" | "lines" | "group" | "list" | "labels" | "own">} opening
 *
 * @typedef {object} Places A place is one line of one function.
 * @property {Int32Array} name
 * @property {Int32Array} file
 * @property {Int32Array} line 0 if unknown, or NATIVE_METHOD.
 * @property {Int32Array} own 1 for the program's own code.
 *
 * @typedef {object} Samples Columns, in order of `node`.
 * @property {Float64Array} timeUs
 * @property {Float64Array} weight
 * @property {Int32Array} event
 * @property {Int32Array} thread
 * @property {Int32Array} node The innermost frame in the tree.
 * @property {Int32Array} stack As it was recorded, whatever becomes of the tree.
 * @property {Int32Array} labels
 * @property {Uint8Array} state An index into STATES.
 * @property {Uint8Array} lasts 1 if it goes on for as long as it measures.
 * @property {Uint32Array} observations How many samples were taken to make it.
 * @property {Int32Array} activity
 *
 * @typedef {object} Tables
 * @property {Places} places
 * @property {import("#viewer/data/tree.js").Tree} tree
 * @property {import("#viewer/data/tree.js").Locations} locations
 * @property {import("#viewer/data/tree.js").Stacks} stacks In preorder.
 * @property {Samples} samples
 * @property {number} endUs Where the timeline ends, or 0 if samples have no times.
 *
 * @typedef {Description & Tables} Profile
 */

export const NATIVE_METHOD = -3;
export const STATES = ["running", "sleeping"];
/** The first two activities. */
export const [ITSELF, IDLE] = [0, 1];
/** The first colour. */
export const NOT_CODE = 0;

/** @returns {Promise<Profile>} */
export async function loadProfile() {
  /** @type {Description} */
  const description = JSON.parse(byId("description").textContent ?? "");
  const input = new Varints(new Uint8Array(await unpack("tables").arrayBuffer()));
  const places = readPlaces(input);
  const [locations, stacks] = [readLocations(input), readStacks(input)];
  const { tree, nodeOfStack } = buildTree(locations, stacks);
  const samples = readSamples(input, nodeOfStack);
  const endUs = timelineEnd(samples, description.durationUs);
  return { ...description, places, tree, locations, stacks, samples, endUs };
}

/** @param {number} source */
export function loadSource(source) {
  return unpack(`source-${source}`).text();
}

/** @param {string} id Of an element that holds gzip data in base64. */
export function unpack(id) {
  const text = atob(byId(id).textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

class Varints {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  unsigned() {
    let value = this.bytes[this.at++];
    if (value < 128) return value;
    value &= 127;
    for (let scale = 128; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if ((byte & 128) === 0) return value;
    }
  }

  signed() {
    const zigzag = this.unsigned();
    return zigzag % 2 ? -(zigzag + 1) / 2 : zigzag / 2;
  }
}

/** @param {Varints} input @returns {Places} */
function readPlaces(input) {
  const count = input.unsigned();
  const [name, file, line, own] = [0, 1, 2, 3].map(() => new Int32Array(count));
  for (let i = 0; i < count; i++) {
    name[i] = input.unsigned();
    file[i] = input.unsigned();
    line[i] = input.signed();
    own[i] = input.unsigned();
  }
  return { name, file, line, own };
}

/** @param {Varints} input @returns {import("#viewer/data/tree.js").Locations} */
function readLocations(input) {
  const first = new Int32Array(input.unsigned() + 1);
  const place = [];
  const color = [];
  for (let i = 1; i < first.length; i++) {
    for (let frames = input.unsigned(); frames > 0; frames--) {
      place.push(input.unsigned());
      color.push(input.unsigned());
    }
    first[i] = place.length;
  }
  return { first, place, color };
}

/** @param {Varints} input @returns {import("#viewer/data/tree.js").Stacks} */
function readStacks(input) {
  const caller = new Int32Array(input.unsigned() + 1);
  const location = new Int32Array(caller.length);
  for (let i = 1; i < caller.length; i++) {
    caller[i] = i - input.unsigned();
    location[i] = input.unsigned();
  }
  return { caller, location };
}

/** @param {Varints} input @param {Int32Array} nodeOfStack @returns {Samples} */
function readSamples(input, nodeOfStack) {
  const count = input.unsigned();
  const [timeUs, weight] = [0, 1].map(() => new Float64Array(count));
  const [event, thread, node, labels, activity] = [0, 1, 2, 3, 4].map(() => new Int32Array(count));
  const [state, lasts] = [0, 1].map(() => new Uint8Array(count));
  const observations = new Uint32Array(count);
  const stack = new Int32Array(count);
  for (let i = 0, latest = 0, now = 0; i < count; i++) {
    stack[i] = latest += input.unsigned();
    node[i] = nodeOfStack[latest];
    timeUs[i] = now += input.signed();
    weight[i] = input.unsigned();
    event[i] = input.unsigned();
    thread[i] = input.unsigned();
    labels[i] = input.unsigned();
    const bits = input.unsigned();
    state[i] = bits & 1;
    lasts[i] = bits >> 1;
    observations[i] = input.unsigned();
    activity[i] = input.unsigned();
  }
  const contexts = { event, thread, labels, state, activity };
  return { timeUs, weight, node, stack, lasts, observations, ...contexts };
}

/** @param {Samples} samples @param {number} durationUs */
function timelineEnd({ timeUs }, durationUs) {
  let latest = 0;
  for (let i = 0; i < timeUs.length; i++) latest = Math.max(latest, timeUs[i]);
  return latest === 0 ? 0 : Math.max(latest + 1, durationUs);
}
