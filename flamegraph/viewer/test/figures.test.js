// The page and the text report say the same, and comparisons say what `diff` does.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { inBoth, onPage, pages } from "./pages.js";

/** @import { Viewer } from "./browser.js" */

const EVENTS = ["cpu", "wall", "alloc", "lock"];

/** A text report's lines, with single spaces. @param {string} name */
function report(name) {
  const lines = readFileSync(join(pages, `${name}.txt`), "utf8").split("\n");
  return lines.map((line) => line.replace(/\s+/g, " ").trim());
}

/** @param {string[]} lines @param {RegExp} pattern */
function find(lines, pattern) {
  const found = lines.map((line) => pattern.exec(line)).find(Boolean);
  return found?.slice(1) ?? assert.fail(`no ${pattern} in ${lines.join("\n")}`);
}

/**
 * The list has the rows of the report's first table.
 * @param {Viewer} viewer
 * @param {string[]} lines
 */
async function assertSameCulprits(viewer, lines) {
  const first = lines.findIndex((line) => line.startsWith("Cost Own function")) + 1;
  const rows = viewer.page.locator("#own-functions .function");
  const [share, amount, name, doing] = find([lines[first]], /^(\S+)% \S+ (\S+ \S+) (\S+) (.*)$/);
  const row = rows.filter({ has: viewer.page.locator(`.name[title="${name}"]`) });
  assert(
    Math.abs(
      parseFloat((await row.locator(".share").innerText()).replace(">", "")) - Number(share),
    ) <= 0.11,
  );
  assert.equal(await row.locator(".share").getAttribute("title"), amount);
  assert.equal(await row.locator(".doing").innerText(), doing);
}

inBoth(
  "each event has the report's header, and its culprit on the first screen",
  async (viewer) => {
    const culprits = ["score", "fetchStock", "render", "post"];
    for (const [index, event] of EVENTS.entries()) {
      const lines = report(`planted.${event}`);
      await viewer.click(`#events :text-is('${event}')`);
      const [samples, interval, amount] = find(lines, /^Samples (\S+) of \w+(.*); (.*) in all$/);
      const facts = await viewer.texts("#facts > *");
      assert.equal(facts[1], `${samples} samples${interval}`);
      assert(facts[2].startsWith(amount), facts[2]);
      assert((await viewer.texts("#own-functions .method")).slice(0, 3).includes(culprits[index]));
      await assertSameCulprits(viewer, lines);
    }
  },
  "planted.tick",
);

onPage(
  "a range has the samples and the time that --from and --to find",
  async (viewer) => {
    for (const event of EVENTS) {
      const lines = report(`range.${event}`);
      await viewer.show(`event=${event}&range=1.1-2.3`);
      const [samples] = find(lines, /^Selected (\S+ samples?)/);
      assert((await viewer.text("#selection")).startsWith(`1.1 s to 2.3 s: ${samples}, `), event);
      await assertSameCulprits(viewer, lines);
    }
  },
  "planted.tick",
);

onPage(
  "a build's CPU time is set against that of all its processes",
  async (viewer) => {
    const [times] = find(report("build"), /^CPU time (.*? used) /);
    assert.equal((await viewer.texts("#facts > *"))[2], times);
  },
  "build.tick",
);

onPage(
  "objects are not called samples",
  async (viewer) => {
    await viewer.press("ArrowDown");
    assert.equal(await viewer.text("#facts > *"), "70,000 alloc_objects");
    assert.match(await viewer.text("#tooltip"), /^main Total 100% 70,000 alloc_objects/);
  },
  "heap.pprof",
);

onPage(
  "a page that holds a selection says so, and its timeline starts there",
  async (viewer) => {
    const said = "Selection: --from 0.5s --thread printer: 100 samples (50.0%)";
    assert.equal(await viewer.text("#chosen"), said);
    assert.equal((await viewer.texts("#axis span"))[0], "0.6 s");
  },
  "part",
);

onPage(
  "view --no-idle opens on wall",
  async (viewer) => {
    assert.equal(await viewer.text("#events [aria-pressed=true]"), "wall");
    assert.equal(await viewer.text("#chosen"), "Selection: --no-idle: 200 samples (33.3%)");
  },
  "busy",
);

/** `diff`'s figures for a function's self time. @param {string} name */
function diffOf(name) {
  return find(report("diff"), new RegExp(String.raw`^.*? ([+-]\S+% ±\S+(?: \*)?) .* ${name}$`))[0];
}

/** Red, blue and grey, of which only the first two are real changes. @param {Viewer} viewer */
async function assertVerdicts(viewer) {
  const colors = [];
  for (const name of ["parse", "print", "steady", "main"])
    colors.push(await viewer.frameColor(name));
  const [red, blue, grey] = ["244,131,111,255", "130,177,245,255", "220,223,228,255"];
  assert.deepEqual(colors, [red, blue, grey, grey]);
}

inBoth(
  "diff's page has its verdicts, colours only those, and can show the earlier profile",
  async (viewer) => {
    await assertVerdicts(viewer);
    assert.match(await viewer.text("#facts > *"), /Verdict 1 function grew and 1 shrank/);
    const row = (await viewer.texts("#changes .function")).find((row) => row.endsWith("parse"));
    assert.equal(row, `${diffOf("parse")} ${diffOf("parse")} parse`);
    const later = await viewer.frames();
    await viewer.show("labels=profile%3Dbefore");
    assert.deepEqual(
      [later[3], (await viewer.frames())[4]].map((it) => /\D+/.exec(it)?.[0]),
      ["parse ", "parse "],
    );
    assert.notDeepEqual(await viewer.frames(), later);
  },
  "diff",
);

onPage(
  "two ranges are compared as diff compares them, and equal ones show no change",
  async (viewer) => {
    await viewer.dragRange(0.001, 0.5);
    await viewer.click("#set-baseline");
    assert.match(await viewer.text("#changes-note"), /^Drag a second range/);
    await viewer.dragRange(0.5, 0.999);
    await assertVerdicts(viewer);

    // `diff` cuts each side into stretches from its first sample to its last.
    await viewer.show("baseline=0-4.8&range=5-9.8&list=changes");
    const rows = await viewer.texts("#changes .function");
    for (const name of ["parse", "print", "steady"]) {
      const figures = [rows.find((row) => row.endsWith(name)) ?? "", diffOf(name)];
      const [ours, theirs] = figures.map((it) => it.split(/% ±| /).slice(0, 2).map(Number));
      assert(ours[0] === theirs[0] && Math.abs(ours[1] / theirs[1] - 1) < 0.05, String(figures));
    }
    await viewer.show("baseline=0-1&range=1-5&list=changes");
    assert.match(await viewer.text("#changes-note"), /^No function changed by more than noise/);
  },
  "phases.tick",
);
