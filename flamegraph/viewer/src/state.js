// What the reader has chosen. It lives in the URL, so a link, a reload and Back all restore it.

const BLANK = {
  event: "",
  range: "",
  threads: "",
  state: "",
  labels: "",
  idle: true,
  own: false,
  steps: "",
  baseline: "",
  window: "",
  heat: false,
  view: "flame",
  list: "functions",
  group: "",
  invert: false,
  lines: false,
  zoom: "",
  search: "",
  function: "",
  source: false,
  /** Whether `source` shows machine code. */
  assembly: false,
  table: true,
  sort: "self",
  theme: "",
};

/** @typedef {typeof BLANK} State */
/** @typedef {{[Key in keyof State]: State[Key] extends boolean ? Key : never}[keyof State]} Flag */

export class Store {
  /** How long the latest rendering took. */
  renderMs = 0;
  /** @type {(() => void)[]} */
  #listeners = [];
  #scheduled = false;
  #defaults;
  /** The fields that the latest step has amended, if it has. */
  #amended = "";

  /** @param {Partial<State>} opening What the command line asked for. */
  constructor(opening) {
    this.#defaults = { ...BLANK, ...opening };
    this.state = this.#fromUrl();
    addEventListener("popstate", () => {
      this.endStep();
      this.preview(this.#fromUrl());
    });
  }

  /** @param {() => void} render Called once in each animation frame that follows a change. */
  subscribe(render) {
    this.#listeners.push(render);
  }

  /** A step that Back undoes. @param {Partial<State>} change */
  set(change) {
    this.endStep();
    this.amend(change);
    this.endStep();
  }

  /**
   * A small change, such as a typed letter. Those of one kind that follow one another are one step.
   * @param {Partial<State>} change
   */
  amend(change) {
    this.preview(change);
    const [url, fields] = [this.#toUrl(), Object.keys(change).join()];
    if (url === this.#toUrl(this.#fromUrl())) return;
    if (fields === this.#amended) history.replaceState(null, "", url);
    else history.pushState(null, "", url);
    this.#amended = fields;
  }

  endStep() {
    this.#amended = "";
  }

  /** A change that leaves the URL alone, as during a drag. @param {Partial<State>} change */
  preview(change) {
    this.state = { ...this.state, ...change };
    this.refresh();
  }

  clearFilters() {
    const { labels } = this.#defaults;
    this.set({ range: "", threads: "", state: "", labels, idle: true, steps: "", baseline: "" });
  }

  refresh() {
    if (this.#scheduled) return;
    this.#scheduled = true;
    requestAnimationFrame(() => {
      this.#scheduled = false;
      this.render();
    });
  }

  render() {
    const start = performance.now();
    for (const render of this.#listeners) render();
    this.renderMs = performance.now() - start;
  }

  #fromUrl() {
    const given = new URLSearchParams(location.hash.slice(1));
    const fields = Object.entries(this.#defaults).map(([key, fallback]) => {
      const text = given.get(key);
      if (text === null) return [key, fallback];
      return [key, typeof fallback === "boolean" ? text === "true" : text];
    });
    return /** @type {State} */ (Object.fromEntries(fields));
  }

  #toUrl(state = this.state) {
    const fields = Object.entries(state)
      .filter(([key, value]) => value !== this.#defaults[/** @type {keyof State} */ (key)])
      .map(([key, value]) => [key, String(value)]);
    const url = new URL(location.href);
    url.hash = new URLSearchParams(fields).toString();
    return url.href;
  }
}

/**
 * A zoom is a path through one shape of graph, so a change of shape ends it.
 * @param {Store} store
 * @param {"invert" | "lines"} flag
 */
export function toggleShape(store, flag) {
  store.set({ [flag]: !store.state[flag], zoom: "" });
}
