// Starts a browser, and drives a page as its reader would.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium, firefox } from "playwright-core";

/** @import { Browser, BrowserContextOptions, Page } from "playwright-core" */

/** Enough for a machine that is busy with other tests. */
const PATIENCE_MS = 120_000;

/** @param {string} variable That may name it. @param {string[]} names */
function find(variable, ...names) {
  const folders = (process.env.PATH ?? "").split(":");
  const paths = names.flatMap((name) => folders.map((folder) => join(folder, name)));
  const path = process.env[variable] ?? paths.find(existsSync);
  return path ?? assert.fail(`${names[0]} is missing: run .ci/setup, or name it in $${variable}`);
}

export function launch() {
  const executablePath = find("CHROMIUM", "chromium");
  return chromium.launch({ executablePath, args: ["--disable-quic", "--disable-gpu"] });
}

/**
 * This channel drives Mozilla's own build, by WebDriver BiDi. Playwright 1.66 sends a command that
 * Firefox 153 does not know, so try a newer one before you take it.
 */
export function launchFirefox() {
  return firefox.launch({
    channel: "moz-firefox",
    executablePath: find("FIREFOX", "firefox-esr", "firefox"),
    firefoxUserPrefs: { "ui.prefersReducedMotion": 1 },
  });
}

export class Viewer {
  /** Errors, dialogs and requests for anything but the page itself. @type {string[]} */
  mishaps = [];

  /** @param {Page} page */
  constructor(page) {
    this.page = page;
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => this.mishaps.push(String(error.stack)));
    page.on("console", (message) => {
      if (message.type() === "error") this.mishaps.push(message.text());
    });
    page.on("dialog", (dialog) => {
      this.mishaps.push(`a dialog: ${dialog.message()}`);
      dialog.dismiss();
    });
    page.on("request", (request) => {
      const isOwn = request.isNavigationRequest() || /^(data|blob):/.test(request.url());
      if (!isOwn) this.mishaps.push(`a request: ${request.url()}`);
    });
  }

  /** @param {Browser} browser @param {string} path @param {BrowserContextOptions} options */
  static async open(browser, path, options) {
    const usual = { viewport: { width: 1280, height: 800 } };
    const viewer = new Viewer(await browser.newPage({ ...usual, ...options }));
    await viewer.go(pathToFileURL(path).href);
    return viewer;
  }

  /** Loads the page afresh. @param {string} url */
  async go(url) {
    if (this.page.url() !== "about:blank") await this.page.goto("about:blank");
    await this.page.goto(url);
    await this.page.locator("#loading").waitFor({ state: "detached" });
  }

  /** The page draws in the frame after a change, and again if that resized a panel. */
  async settle() {
    await this.page.evaluate(async () => {
      for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame);
    });
  }

  /** @param {string[]} keys */
  async press(...keys) {
    for (const key of keys) {
      await this.page.keyboard.press(key);
      await this.settle();
    }
  }

  /** @param {string} selector */
  async click(selector) {
    await this.page.click(selector);
    await this.settle();
  }

  /** @param {string} label */
  #frame(label) {
    return this.page.locator("#flame-labels").getByText(label, { exact: true }).first();
  }

  /** @param {string} label */
  async clickFrame(label) {
    await this.#frame(label).click();
    await this.settle();
  }

  /** @param {string} query */
  async search(query) {
    await this.page.fill("#search", query);
    await this.settle();
  }

  /** Drags over the timeline. @param {number} from @param {number} to Shares of its width. */
  async dragRange(from, to) {
    const box = await this.page.locator("#overview").boundingBox();
    assert(box, "the timeline is not shown");
    await this.page.mouse.move(box.x + from * box.width, box.y + 5);
    await this.page.mouse.down();
    await this.page.mouse.move(box.x + to * box.width, box.y + 5, { steps: 3 });
    await this.page.mouse.up();
    await this.settle();
  }

  /** What is visible in each match, with single spaces. @param {string} selector */
  async texts(selector) {
    const texts = await this.page.locator(`${selector} >> visible=true`).allInnerTexts();
    return texts.map((text) => text.replace(/\s+/g, " ").trim());
  }

  /** @param {string} selector */
  async text(selector) {
    return (await this.texts(selector)).join(" | ");
  }

  /** The labelled frames, row by row, each with the whole percentage of the width that it has. */
  frames() {
    return this.page.locator("#flame-labels > *").evaluateAll((labels) => {
      const whole = document.getElementById("flame-content")?.clientWidth ?? 0;
      return labels.map((l) => `${l.textContent} ${Math.round((100 * l.clientWidth) / whole)}`);
    });
  }

  /**
   * The colours of a canvas, at shares of its width and height.
   * @param {string} selector
   * @param {[x: number, y: number][]} points
   */
  colors(selector, points) {
    return this.page.locator(selector).evaluate((element, points) => {
      const canvas = /** @type {HTMLCanvasElement} */ (element);
      const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
      return points.map(([x, y]) => [
        ...context.getImageData(x * canvas.width, y * canvas.height, 1, 1).data,
      ]);
    }, points);
  }

  /** Loads the page afresh with a state. @param {string} state */
  async show(state) {
    await this.go(`${this.page.url().split("#")[0]}#${state}`);
    await this.settle();
  }

  async back() {
    await this.page.evaluate(
      () =>
        new Promise((resolve) => (addEventListener("popstate", () => resolve(0)), history.back())),
    );
    await this.settle();
  }

  /** The canvas's colour at the right end of a frame. @param {string} label */
  frameColor(label) {
    return this.#frame(label).evaluate((element) => {
      const canvas = /** @type {HTMLCanvasElement} */ (document.getElementById("flame-canvas"));
      const [box, origin] = [element, canvas].map((e) => e.getBoundingClientRect());
      const [x, y] = [box.right - origin.left - 4, box.top - origin.top + 8];
      return String(canvas.getContext("2d")?.getImageData(x, y, 1, 1).data);
    });
  }
}
