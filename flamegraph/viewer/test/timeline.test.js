// The timeline's rows, waits, zoom, search matches and heat map.

import assert from "node:assert/strict";
import { inBoth, onPage } from "./pages.js";

/** @param {string} name */
const chartOf = (name) => `.track:has(.track-name:text-is('${name}')) canvas`;

inBoth("the threads' shares follow the range", async (viewer) => {
  assert.deepEqual(await viewer.texts(".track .share"), ["50.0%", "50.0%"]);
  await viewer.dragRange(0.6, 0.8);
  assert.deepEqual(await viewer.texts(".track .heading"), ["main 0%", "printer 100%"]);
});

inBoth(
  "a wait is an interval: a sleeping thread is one bar, and fills a range exactly",
  async (viewer) => {
    await viewer.show("event=wall&range=0.4-0.7");
    /** @type {[number, number][]} */
    const points = Array.from({ length: 96 }, (_, i) => [(i + 1) / 100, 0.4]);
    const colors = await viewer.colors(chartOf("reaper"), points);
    assert(colors[0][3] > 0);
    assert.equal(new Set(colors.map(String)).size, 1);
    await viewer.click(".track-name:text-is('reaper')");
    assert.match(await viewer.text("#selection"), /2 samples, 300 ms/);
  },
  "server.tick",
);

onPage(
  "a wait for a lock is a solid bar for as long as it lasted",
  async (viewer) => {
    await viewer.show("event=lock");
    const colors = await viewer.colors(chartOf("exec-2"), [[0.4, 0.3], [0.6, 0.3], [0.9, 0.3]]);
    assert.deepEqual(colors.map((color) => color[3]), [0, 255, 255]);
  },
  "server.tick",
);

onPage(
  "a pool is a filter, and the keyboard picks several threads",
  async (viewer) => {
    await viewer.show("event=wall");
    await viewer.click(".track-name:text-is('exec-*')");
    assert.match(await viewer.text("#selection"), /^exec-\*: 400 samples, 4 s/);
    await viewer.page.focus("#tracks");
    const chosen = () => viewer.texts(".track[aria-selected=true] .track-name");
    await viewer.press("ArrowDown", "Shift+ArrowDown");
    assert.deepEqual(await chosen(), ["exec-1", "exec-2"]);
    await viewer.press("Space", "Control+ArrowDown", "Space");
    assert.deepEqual(await chosen(), ["exec-1", "reaper"]);
  },
  "server.tick",
);

inBoth("the timeline zooms to a range, and then selects within it", async (viewer) => {
  await viewer.show("range=1-1.5");
  await viewer.click("#zoom-time");
  assert.deepEqual((await viewer.texts("#axis span")).slice(0, 2), ["1 s", "1.05 s"]);
  await viewer.dragRange(0.21, 0.61);
  assert.match(await viewer.text("#selection"), /^1\.10\d* s to 1\.30\d* s: 20 samples/);
  await viewer.press("-", "-", "-");
  assert.equal((await viewer.texts("#axis span"))[0], "0 s");
});

onPage("Ctrl and the wheel zoom the timeline around the pointer", async (viewer) => {
  await viewer.page.hover("#overview");
  await viewer.page.keyboard.down("Control");
  await viewer.page.mouse.wheel(0, -200);
  await viewer.page.waitForURL(/window=0\.50\d*-1\.50/);
});

onPage("the timeline shows when a search's matches ran", async (viewer) => {
  const colors = () => viewer.colors("#overview canvas", [[0.2, 0.8], [0.7, 0.8]]);
  const before = await colors();
  await viewer.search("format");
  const after = await colors();
  assert.deepEqual(after[0], before[0]);
  assert.notDeepEqual(after[1], before[1]);
});

inBoth(
  "the heat map shows a stall that recurs each second, and selects by the cell",
  async (viewer) => {
    await viewer.press("h");
    for (const x of [0.05, 0.55, 0.95]) {
      const [busy, stalled] = await viewer.colors("#heat-canvas", [[x, 0.5], [x, 0.9]]);
      assert.deepEqual([busy[3] > 200, stalled[3]], [true, 0]);
    }
    const box = (await viewer.page.locator("#heat-canvas").boundingBox()) ?? assert.fail();
    await viewer.page.mouse.move(box.x + 0.25 * box.width, box.y + 0.11 * box.height);
    await viewer.page.mouse.down();
    await viewer.page.mouse.move(box.x + 0.25 * box.width, box.y + 0.49 * box.height, { steps: 3 });
    await viewer.page.mouse.up();
    await viewer.settle();
    assert.match(await viewer.text("#selection"), /^2.1 s to 2.5 s: 400 samples/);
  },
  "phases.tick",
);

inBoth(
  "a pause is marked where it was, and says what it was",
  async (viewer) => {
    const mark = viewer.page.locator("#overview .pause");
    assert.match((await mark.getAttribute("style")) ?? "", /left: 25%; width: 10%/);
    assert.match((await mark.getAttribute("title")) ?? "", /200 ms, 50 ms of it .*\nG1CollectFull/);
  },
  "server.tick",
);

inBoth(
  "the slowest spans are listed, and each opens as its thread's stacks in time order",
  async (viewer) => {
    await viewer.click("#list-slowest");
    assert.deepEqual(await viewer.texts("#slowest .name"), ["shop.Api.pay", "shop.Api.get"]);
    await viewer.click("#slowest .name:text-is('shop.Api.get')");
    assert.match(await viewer.text("#selection"), /30 samples, 300 ms/);
    assert.equal(await viewer.page.getAttribute("#view-time", "aria-pressed"), "true");
    assert.match(await viewer.text("#flame-labels > *"), /Stock.fetch/);
    assert.doesNotMatch(await viewer.text("#flame-labels > *"), /Api.pay|getTask/);
  },
  "server.tick",
);

inBoth(
  "the account of memory has its parts at the end, or at the time under the pointer",
  async (viewer) => {
    await viewer.click("#list-memory");
    assert.equal(await viewer.text("#memory-title"), "100 MiB of 128 MiB resident at 2.0 s");
    const cells = ["malloc in use", "76 MiB", "+72 MiB", "Java heap", "24 MiB", "+4 MiB"];
    assert.deepEqual(await viewer.texts("#memory-parts td"), cells);
    await viewer.page.hover("#memory-chart", { position: { x: 60, y: 60 } });
    assert.match(await viewer.text("#memory-title"), /^64 MiB .* 1.0 s$/);
  },
  "server.tick",
);
