// The graph, the tables, the source, the URL and hostile names.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { WHOLE_SHOP, inBoth, onPage, pages } from "./pages.js";

const HOSTILE = "</script><img src=x onerror=alert(1)>";

inBoth("the page says what was recorded, and a narrow label keeps its method", async (viewer) => {
  assert.equal(await viewer.text("#command"), "./shop --port 80");
  assert.match(await viewer.text("#facts > *"), /^2.01 s recorded \| 200 samples, one every 10 ms/);
  assert.equal(await viewer.text("#health"), "5.0% failed, 2.0% lost");
  assert.deepEqual(await viewer.texts("#legend > *"), ["Not code", "Native"]);
  assert.deepEqual(await viewer.frames(), WHOLE_SHOP);
  await viewer.click("#health");
  assert.match(await viewer.text("#about"), /Failed 10 samples \(5.0%\) .* \[broken\] 10/);
});

onPage("a click zooms to a frame, and Back undoes it", async (viewer) => {
  await viewer.page.emulateMedia({ reducedMotion: "no-preference" });
  await viewer.clickFrame("parse");
  await viewer.page.waitForFunction(() => {
    const labels = document.querySelectorAll(".label");
    return labels.length === 4 && labels[2].clientWidth === labels[0].clientWidth;
  });
  await viewer.page.emulateMedia({ reducedMotion: "reduce" });
  await viewer.settle();
  assert.deepEqual(await viewer.frames(), ["all 100", "main 100", "parse 100", "skip_spaces 33"]);
  await viewer.page.goBack();
  await viewer.settle();
  assert.deepEqual(await viewer.frames(), WHOLE_SHOP);
});

inBoth("a search marks its frames and counts each sample once", async (viewer) => {
  const plain = await viewer.frameColor("parse");
  await viewer.search("parse|skip");
  assert.equal(await viewer.text("#matched"), "50.0% match");
  assert.deepEqual(await viewer.texts("#functions .method"), ["parse", "skip_spaces"]);
  assert.notEqual(await viewer.frameColor("parse"), plain);
  assert.notEqual(await viewer.frameColor("parse"), await viewer.frameColor("print"));
  const shares = { "[lost]": "2.0% match", "[broke]": "No match", Parse: "No match" };
  for (const [query, share] of Object.entries(shares)) {
    await viewer.search(query);
    assert.equal(await viewer.text("#matched"), share, query);
  }
});

inBoth("a time range filters the graph, the table and the search", async (viewer) => {
  await viewer.dragRange(0.6, 0.8);
  assert.deepEqual(await viewer.frames(), ["all 100", "main 100", "print 100", "format 100"]);
  assert.deepEqual(await viewer.texts("#functions .method"), ["format", "main", "print"]);
  assert.match(await viewer.text("#selection"), /^1.2\d* s to 1.6\d* s: 40 samples/);
  await viewer.search("format");
  assert.equal(await viewer.text("#matched"), "100% match");
  await viewer.click("#clear-selection");
  assert.deepEqual(await viewer.frames(), WHOLE_SHOP);
});

onPage("a thread and an event each filter everything", async (viewer) => {
  await viewer.click(".track-name:text-is('main')");
  assert.deepEqual(await viewer.texts("#functions .function"), [
    "60.0% 90.0% parse",
    "40.0% 40.0% skip_spaces",
    "90.0% main",
    "10.0% [broken]",
  ]);
  assert.match(await viewer.text("#selection"), /^main tid=40: 100 samples, 1 s \(50.0%\)/);
  await viewer.click("#all-threads");
  await viewer.click("#events :text('alloc')");
  assert.deepEqual(await viewer.frames(), ["all 100", "main 100", "grow 100"]);
  assert.match(await viewer.text("#facts > *"), /1 KiB/);
});

onPage("threads can be the graph's first row", async (viewer) => {
  await viewer.page.focus("select[name=Group]");
  await viewer.page.selectOption("select[name=Group]", "Thread");
  await viewer.settle();
  const rows = ["[main tid=40] 50", "[printer tid=41] 50", "main 45", "[broken] 5", "main 48"];
  assert.deepEqual((await viewer.frames()).slice(1, 6), rows);
});

onPage(
  "a recursive function counts each sample once",
  async (viewer) => {
    await viewer.click("#functions :text-is('walk')");
    assert.deepEqual(await viewer.texts(".function"), [
      ...["50.0% 80.0% walk", "30.0% 30.0% leaf (int)", "20.0% 100% main"],
      ...["80.0% main", "70.0% walk"],
      ...["70.0% walk", "30.0% leaf (int)"],
    ]);
  },
  "recursive.folded",
);

onPage("the table sorts, and lists a function's callers and callees", async (viewer) => {
  const first = async () => (await viewer.texts("#functions .method"))[0];
  assert.equal(await first(), "format");
  await viewer.click("#sort-total");
  assert.equal(await first(), "main");
  await viewer.click("#sort-total");
  assert.equal(await first(), "[lost]");
  await viewer.click("#functions :text-is('skip_spaces')");
  assert.deepEqual(await viewer.texts("#callers .function"), ["15.0% parse", "5.0% [broken]"]);
  await viewer.click("#callers :text-is('parse')");
  assert.deepEqual(await viewer.texts("#callees .function"), ["15.0% skip_spaces"]);
});

inBoth("the source opens at the hottest line, with its samples", async (viewer) => {
  const sampled = ".line:has(.bar)";
  await viewer.click("#functions :text-is('parse')");
  await viewer.page.waitForSelector(sampled);
  assert.equal(await viewer.text(sampled), "600 ms 600 ms 300 total += scan(row);");
  await viewer.press("n");
  assert.equal(await viewer.text(sampled), "300 ms 10 skip_spaces(row);");
  await viewer.click("#functions :text-is('format')");
  assert.match(await viewer.text("#source-note"), /gone.c is not in this page.*--source-path/);
  assert.equal(await viewer.text(sampled), "760 ms 760 ms 7");
});

onPage("the URL restores all that was chosen", async (viewer) => {
  const seen = async () => ({
    frames: await viewer.frames(),
    panels: await viewer.texts("#matched, #selection, #neighbors, #source, #functions"),
    theme: await viewer.page.getAttribute("html", "data-theme"),
  });
  await viewer.dragRange(0.1, 0.7);
  await viewer.click(".track-name:text-is('main')");
  await viewer.press("i", "d");
  await viewer.clickFrame("parse");
  await viewer.press("s");
  await viewer.search("ma");
  await viewer.page.waitForSelector(".line");
  const chosen = await seen();
  assert.deepEqual([chosen.frames, chosen.theme], [["all 100", "parse 100", "main 100"], "dark"]);
  await viewer.go(viewer.page.url());
  await viewer.page.waitForSelector(".line");
  await viewer.settle();
  assert.deepEqual(await seen(), chosen);
});

onPage("nonsense in the URL shows the whole profile", async (viewer) => {
  const nonsense = "#event=x&range=x&zoom=zz.%&group=x&function=x&sort=x&theme=x&source=true";
  await viewer.go(viewer.page.url() + nonsense);
  assert.deepEqual(await viewer.frames(), WHOLE_SHOP);
});

inBoth("the keyboard alone walks, zooms, searches, inverts and selects", async (viewer) => {
  await viewer.press("ArrowDown", "ArrowDown", "ArrowRight");
  assert.match(await viewer.text("#tooltip"), /^parse Total 45.0% 90 samples, 900 ms Self 30.0%/);
  await viewer.press("Enter");
  assert.equal((await viewer.frames())[2], "parse 100");
  await viewer.press("Backspace");
  assert.deepEqual((await viewer.frames()).slice(1, 3), ["main 100", "print 52"]);
  await viewer.press("/", "s", "k", "i");
  assert.equal(await viewer.text("#matched"), "20.0% match");
  await viewer.press("Escape", "Escape");
  assert.deepEqual(await viewer.frames(), WHOLE_SHOP);
  await viewer.press("I");
  assert.deepEqual((await viewer.frames()).slice(1, 3), ["format 38", "parse 30"]);
  await viewer.page.focus("#overview");
  await viewer.press("ArrowDown");
  assert.match(await viewer.text("#selection"), /^0.50\d* s to 1.50\d* s: 100 samples/);
});

onPage("the colours follow the system's", async (viewer) => {
  const colors = async () => [
    await viewer.frameColor("main"),
    await viewer.page.evaluate(() => getComputedStyle(document.body).backgroundColor),
  ];
  const light = await colors();
  await viewer.page.emulateMedia({ colorScheme: "dark" });
  await viewer.settle();
  (await colors()).forEach((dark, i) => assert.notEqual(dark, light[i]));
});

onPage("a page that was cut short says so", async (viewer) => {
  const whole = readFileSync(join(pages, "shop.tick.html"));
  writeFileSync(join(pages, "cut.html"), whole.subarray(0, whole.indexOf('id="tables"') + 50));
  await viewer.page.goto(viewer.page.url().replace("shop.tick", "cut"));
  await viewer.page.waitForSelector("#loading:has-text('cut short')");
  viewer.mishaps.length = 0;
});

onPage(
  "a deep graph opens at its root, and scrolls to its end",
  async (viewer) => {
    assert.deepEqual((await viewer.frames()).slice(0, 2), ["all 100", "level0 100"]);
    assert.equal(await viewer.text("#health"), "Details", "folded text cannot say what was lost");
    await viewer.page.locator("#flame").evaluate(async (flame) => {
      for (let before = -1; flame.scrollTop > before;) {
        before = flame.scrollTop;
        flame.scrollTop = flame.scrollHeight;
        for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame);
      }
    });
    assert.equal((await viewer.frames()).at(-1), "level4999 100");
  },
  "deep.folded",
);

inBoth(
  "a function called </script> stays text, as do threads, commands and source",
  async (viewer) => {
    const names = ["all", "<!--<script>", "</script>", HOSTILE, String.raw`\u{1b}[31mred`];
    assert.deepEqual(
      await viewer.frames(),
      names.map((name) => `${name} 100`),
    );
    assert.equal(await viewer.text("#command, .track-name"), `${HOSTILE} | ${HOSTILE}`);
    await viewer.clickFrame("</script>");
    await viewer.press("s");
    await viewer.go(viewer.page.url());
    await viewer.page.waitForSelector(".line");
    assert.equal(await viewer.text("#selected-name, .line code"), `${HOSTILE} | </script>`);
    assert.equal(await viewer.page.locator("img:not(.logo)").count(), 0);
  },
  "hostile.tick",
);

onPage(
  "the source opens on a line that does work, not on one that only calls",
  async (viewer) => {
    await viewer.click("#functions :text-is('parse')");
    await viewer.page.waitForSelector(".line:has(.bar)");
    assert.equal(await viewer.text(".line:has(.bar)"), "10 ms 10 ms 300 total += scan(row);");
  },
  "caller.tick",
);

onPage(
  "a name that ends in its file keeps its function in a narrow label",
  async (viewer) => {
    assert.equal((await viewer.frames())[2], "handler 8");
    assert.deepEqual(await viewer.texts("#functions .method"), ["serve", "handler"]);
  },
  "python.folded",
);

inBoth("Back undoes a search as one step, and stays on the page", async (viewer) => {
  await viewer.press("/", "s", "k", "i", "Enter", "i");
  await viewer.back();
  assert.equal(await viewer.text("#matched"), "20.0% match");
  await viewer.back();
  assert.deepEqual([await viewer.text("#matched"), await viewer.frames()], ["", WHOLE_SHOP]);
});

inBoth("keys work while a menu has focus", async (viewer) => {
  await viewer.page.focus("select[name=Group]");
  await viewer.press("i");
  assert.equal((await viewer.frames())[1], "format 38");
});

inBoth("callers and callees can be read in a narrow or a low window", async (viewer) => {
  await viewer.click("#functions :text-is('parse')");
  for (const [width, height] of [
    [760, 700],
    [1280, 600],
  ]) {
    await viewer.page.setViewportSize({ width, height });
    await viewer.settle();
    for (const list of ["#callers", "#callees", "#functions"]) {
      const box = await viewer.page.locator(list).boundingBox();
      assert(
        box && box.height >= 22 && box.y + 22 <= height,
        `${list} at ${width}: ${box?.height}`,
      );
    }
  }
});
