// What was recorded, how well that went, and the switch between events.

import { changeDetector } from "#viewer/memo.js";
import { byId, el } from "#viewer/ui/dom.js";
import * as format from "#viewer/ui/format.js";

/** @import { Analysis } from "#viewer/data/analysis.js" */
/** @import { Profile, ProfileEvent } from "#viewer/data/profile.js" */

const LISTED_PROCESSES = 50;
const KEPT_END = 90;

/** @param {Analysis} analysis */
export function startHeader(analysis) {
  const { whole: profile, store } = analysis;
  document.title = `${profile.title} · stacktick`;
  showCommand(profile.title);
  byId("health").onclick = () => /** @type {HTMLDialogElement} */ (byId("about")).showModal();

  const buttons = profile.events.map(({ name }) =>
    el("button", { onclick: () => store.set({ event: name }) }, name),
  );
  byId("events").replaceChildren(...buttons);

  const changed = changeDetector();
  store.subscribe(() => {
    const { event } = analysis;
    if (!changed(event)) return;
    buttons.forEach((button, i) => (button.ariaPressed = String(profile.events[i] === event)));
    // Each figure is the text report's, worked out when the page was written.
    const { headline, troubles, selected } = event;
    const facts = headline.map(([figure, words]) =>
      el("span", "", el("b", "", figure), ` ${words}`),
    );
    byId("facts").replaceChildren(...facts);
    byId("chosen").hidden = profile.chosenBy === "";
    byId("chosen").textContent = `Selection: ${profile.chosenBy}${selected ? `: ${selected}` : ""}`;
    const allWell = profile.countsFailures ? "Nothing failed or lost" : "Details";
    byId("health").textContent = troubles.join(", ") || allWell;
    byId("health").className =
      troubles.length > 0 ? "troubled" : profile.countsFailures ? "sound" : "";
    byId("about-body").replaceChildren(...details(profile, event));
  });
}

/** A long command loses its middle, since a JVM's ends in what it ran. @param {string} command */
function showCommand(command) {
  const cut = command.indexOf(" ", Math.max(KEPT_END, command.length - KEPT_END));
  const parts = cut < 0 ? [command] : [command.slice(0, cut), command.slice(cut)];
  byId("command").title = command;
  byId("command").replaceChildren(...parts.map((part) => el("span", "", part)));
}

/** @param {Profile} profile @param {ProfileEvent} event */
function details({ processes, startUnixMs }, event) {
  /** @param {string} title @param {string[][]} rows */
  const section = (title, rows) => {
    const cells = rows.map((row) => el("tr", "", ...row.map((cell) => el("td", "", cell))));
    return rows.length > 0 ? [el("h3", "", title), el("table", "", ...cells)] : [];
  };
  const listed = processes.filter(({ command, runtime }) => command || runtime);
  const commands = listed
    .slice(0, LISTED_PROCESSES)
    .map((process) => [format.fullName(process), process.command, process.runtime]);
  if (listed.length > commands.length) commands.push([`${listed.length - commands.length} more`]);
  return [
    ...section(event.name, event.facts),
    ...section("Started", startUnixMs > 0 ? [[new Date(startUnixMs).toLocaleString()]] : []),
    ...section("Processes", commands),
  ];
}
