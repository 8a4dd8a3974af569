// The panel of machine code.

import assert from "node:assert/strict";
import { inBoth, onPage } from "./pages.js";

const SAMPLED = "#assembly .line:has(.bar)";
const DIVISION = /^300 ms 300 ms [0-9a-f]+ u?div .* dividing\.c:9 > divide:5$/;

/** @param {import("./browser.js").Viewer} viewer */
async function sampled(viewer) {
  await viewer.page.waitForSelector(SAMPLED);
  await viewer.settle();
  return viewer.texts(SAMPLED);
}

for (const cpu of ["x86_64", "aarch64"]) {
  inBoth(
    `a key opens the hottest function's ${cpu} code, with its samples and scopes`,
    async (viewer) => {
      await viewer.press("a");
      const [entry, division, ...others] = await sampled(viewer);
      assert.match(entry, /^100 ms 100 ms .* dividing\.c:\d+/);
      assert.match(division, DIVISION);
      assert.deepEqual(others, []);
      assert.equal(await viewer.page.textContent("#assembly-body"), `churn in ${cpu}`);
    },
    `${cpu}.tick`,
  );
}

onPage(
  "machine code follows the selection and the URL, and takes turns with the source",
  async (viewer) => {
    await viewer.show("source=true&assembly=true&function=churn&range=0-0.2");
    assert.match((await sampled(viewer)).join(), /^200 ms 200 ms [0-9a-f]+ div [^,]*$/);
    await viewer.show("source=true&assembly=true&function=divide&own=true");
    assert.match((await sampled(viewer))[1], DIVISION);
    await viewer.press("s");
    assert.deepEqual(await viewer.texts("#assembly"), []);
    assert.equal((await viewer.texts("#source")).length, 1);
    await viewer.click("#toggle-assembly");
    assert.deepEqual(await viewer.texts("#source"), []);
    await viewer.clickFrame("case_divide");
    assert.match(await viewer.text("#assembly-note"), /only the hottest.*report --asm/);
    await viewer.click("#close-assembly");
    assert.deepEqual(await viewer.texts("#assembly, #source"), []);
  },
  "x86_64.tick",
);

onPage(
  "JIT code has its names as text, counts recursion once, and says what was not kept",
  async (viewer) => {
    const hostile = "</script><img src=x onerror=alert(1)>";
    await viewer.press("a");
    assert.deepEqual(await sampled(viewer), [
      `90 ms 90 ms 0 mov eax, ? <b>.java:3`,
      `90 ms 5 call 0x0 <seen in ${hostile}> <b>.java:4`,
    ]);
    assert.match(await viewer.text("#assembly-note"), /wide constant/);
    await viewer.page.selectOption("#assembly-body", { index: 1 });
    await viewer.settle();
    assert.match(await viewer.text("#assembly-note"), /its JIT code was not kept/);
    assert.deepEqual(await viewer.texts("#assembly .line, #assembly img"), []);
  },
  "jit.tick",
);

onPage("a profile without addresses offers no machine code", async (viewer) => {
  await viewer.press("a");
  assert.deepEqual(await viewer.texts("#toggle-assembly, #assembly"), []);
});
