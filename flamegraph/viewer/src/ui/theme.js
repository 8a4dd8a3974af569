// Light or dark: the system's choice, unless the state has one.

import { byId } from "#viewer/ui/dom.js";
import { changeDetector } from "#viewer/memo.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Store } from "#viewer/state.js" */

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

/** @param {Store} store @returns {"light" | "dark"} */
export function currentTheme({ state: { theme } }) {
  if (theme === "light" || theme === "dark") return theme;
  return systemIsDark.matches ? "dark" : "light";
}

/** @param {Store} store */
export function toggleTheme(store) {
  store.amend({ theme: currentTheme(store) === "dark" ? "light" : "dark" });
}

/** The style sheet's value of a colour, for a canvas. @param {string} name */
export function themeColor(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** @param {Analysis} analysis */
export function startTheme({ profile, store }) {
  const changed = changeDetector();
  systemIsDark.addEventListener("change", () => store.refresh());
  byId("theme").onclick = () => toggleTheme(store);
  store.subscribe(() => {
    const theme = currentTheme(store);
    if (!changed(theme)) return;
    const root = document.documentElement;
    root.dataset.theme = theme;
    profile.colors.forEach((color, i) => root.style.setProperty(`--frame-${i}`, color[theme]));
  });
}
