// Own code, idle threads, focusing, merging and dropping, the call tree and stacks in time order.

import assert from "node:assert/strict";
import { WHOLE_SHOP, inBoth, onPage } from "./pages.js";

/** @param {string[]} frames */
const methods = (frames) => frames.map((frame) => frame.replace(/^.*\./, ""));

inBoth(
  "a page with deep plumbing opens on its own code, and idle threads can be left out",
  async (viewer) => {
    await viewer.click("#events :text('wall')");
    assert.deepEqual(methods(await viewer.frames()).slice(0, 2), ["all 100", "[idle] 67"]);
    await viewer.click("#toggle-idle");
    const busy = ["all 100", "get 50", "pay 50", "fetch 50", "lock 50", "socket read 50"];
    assert.deepEqual(methods(await viewer.frames()), busy);
    assert.deepEqual((await viewer.texts("#own-functions .doing")).sort(), ["lock", "socket read"]);
    assert.equal(await viewer.text("#selection-text"), "not idle: 200 samples, 2 s (33.3%)");
    await viewer.press("o");
    assert.equal((await viewer.frames())[1], "org.apache.tomcat.Valve0.invoke 100");
  },
  "server.tick",
);

inBoth("all figures follow a focus on a subtree", async (viewer) => {
  await viewer.clickFrame("parse");
  await viewer.click("#focus-subtree");
  assert.deepEqual(await viewer.frames(), ["all 100", "parse 100", "skip_spaces 33"]);
  const table = ["66.7% 100% parse", "33.3% 33.3% skip_spaces"];
  assert.deepEqual(await viewer.texts("#functions .function"), table);
  assert.deepEqual(await viewer.texts(".track .heading"), ["main 100%"]);
  assert.match(await viewer.text("#selection"), /90 samples, 900 ms \(45.0%\)/);
  await viewer.click("#steps .chip button");
  assert.deepEqual(await viewer.frames(), WHOLE_SHOP);
});

onPage("a function can be focused on wherever it is called, merged, or dropped", async (viewer) => {
  /** @param {string} name @param {string} action */
  const apply = async (name, action) => {
    await viewer.click(`#functions :text-is('${name}')`);
    await viewer.click(`#${action}-function`);
  };
  await apply("skip_spaces", "focus");
  assert.deepEqual(await viewer.frames(), ["all 100", "skip_spaces 100"]);
  assert.match(await viewer.text("#selection"), /40 samples/);
  await viewer.back();
  await apply("skip_spaces", "merge");
  assert.equal((await viewer.texts("#functions .function"))[0], "45.0% 45.0% parse");
  await apply("print", "drop");
  const left = ["all 100", "main 86", "[broken] 9", "[lost] 4", "parse 86"];
  assert.deepEqual(await viewer.frames(), left);
  await viewer.go(viewer.page.url());
  assert.deepEqual(await viewer.frames(), left);
});

inBoth("the call tree opens along its heavy paths, and unfolds by keyboard", async (viewer) => {
  await viewer.click("#view-tree");
  const rows = () => viewer.texts("#calls .function");
  assert.deepEqual((await rows()).slice(0, 3), ["93.0% main", "48.0% print", "38.0% 38.0% format"]);
  assert.deepEqual((await rows()).slice(-2), ["5.0% [broken]", "2.0% 2.0% [lost]"]);
  await viewer.press("ArrowDown", "ArrowLeft", "ArrowDown", "ArrowRight");
  const unfolded = ["93.0% main", "5.0% [broken]", "5.0% 5.0% skip_spaces", "2.0% 2.0% [lost]"];
  assert.deepEqual(await rows(), unfolded);
  assert.equal(await viewer.text("#selected-name"), "[broken]");
});

inBoth(
  "a thread's stacks can be seen in time order",
  async (viewer) => {
    await viewer.show("event=wall&view=time");
    await viewer.click(".track-name:text-is('exec-1')");
    const first = ["all 100", "[exec-1 tid=41] 100", "get 50", "[idle] 50", "fetch 50"];
    assert.deepEqual(methods(await viewer.frames()).slice(0, 5), first);
    await viewer.click(".track-name:text-is('exec-2')");
    assert.deepEqual(methods(await viewer.frames()).slice(2, 4), ["[idle] 50", "pay 50"]);
  },
  "server.tick",
);
