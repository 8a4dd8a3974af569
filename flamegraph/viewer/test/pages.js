// One browser for all tests, and a fresh page for each.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { Viewer, launch, launchFirefox } from "./browser.js";

export const WHOLE_SHOP = [
  ["all 100"],
  ["main 93", "[broken] 5"],
  ["print 48", "parse 45", "skip_spaces 5"],
  ["format 38", "render 10", "skip_spaces 15"],
].flat();

export const pages =
  process.env.PAGES ?? assert.fail("run `cargo test -p stacktick --test report`");
const isFirefox = process.env.TESTED_BROWSER === "firefox";
const browser = await (isFirefox ? launchFirefox() : launch());
/** @type {import("playwright-core").BrowserContextOptions} */
const options = isFirefox ? {} : { reducedMotion: "reduce", offline: true };
after(() => browser.close());

/**
 * A test for Firefox as well as Chromium.
 * @param {string} behaviour
 * @param {(viewer: Viewer) => Promise<void>} body
 */
export function inBoth(behaviour, body, profile = "shop.tick") {
  test(behaviour, async () => {
    const path = join(pages, `${profile}.html`);
    const viewer = await Viewer.open(browser, path, options);
    await viewer.settle();
    await body(viewer);
    assert.deepEqual(viewer.mishaps, []);
    await viewer.page.close();
  });
}

/** A test for Chromium. @type {typeof inBoth} */
export const onPage = isFirefox ? () => {} : inBoth;
