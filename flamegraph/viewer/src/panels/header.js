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
  const { profile, store } = analysis;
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
    byId("facts").replaceChildren(...facts(profile, event));
    const troubles = listTroubles(profile, event);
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
function facts({ durationUs, processes }, event) {
  /** @param {string} figure @param {string} words */
  const fact = (figure, words) => el("span", "", el("b", "", figure), ` ${words}`);
  const list = durationUs > 0 ? [fact(format.duration(durationUs * 1000), "recorded")] : [];
  const measured = format.measure(event, event.weight);
  if (format.isClock(event)) {
    const cpuNs = processes.reduce((sum, process) => sum + process.cpuNs, 0);
    const real = event.name === "cpu" && cpuNs > 0 ? `of ${format.duration(cpuNs)} ` : "";
    const samples = format.hasOverruns(event) ? event.samples : event.weight;
    const interval = format.duration((event.period * event.weight) / samples);
    list.push(
      fact(format.count(samples), `samples, one every ${interval}`),
      fact(measured, `${real}${event.name === "cpu" ? "CPU" : event.name} time sampled`),
    );
  } else {
    list.push(fact(measured, event.unit === "count" ? event.name : `of ${event.name}`));
    // Not every format says how many samples were taken.
    if (event.unit !== "count" && event.samples > 0) {
      list.push(fact(format.count(event.samples), "samples"));
    }
  }
  return list;
}

/** @param {Profile} profile @param {ProfileEvent} event */
function listTroubles({ warnings }, { failed, lost, weight }) {
  const failedWeight = failed.reduce((sum, [, weight]) => sum + weight, 0);
  return [
    failedWeight > 0 && `${format.percent(failedWeight, weight)} failed`,
    lost > 0 && `${format.percent(lost, weight)} lost`,
    warnings.length > 0 && format.counted(warnings.length, "warning"),
  ].filter(Boolean);
}

/** @param {Profile} profile @param {ProfileEvent} event */
function details({ warnings, losses, processes, startUnixMs }, event) {
  /** @param {string} title @param {string[][]} rows */
  const section = (title, rows) => {
    const cells = rows.map((row) => el("tr", "", ...row.map((cell) => el("td", "", cell))));
    return rows.length > 0 ? [el("h3", "", title), el("table", "", ...cells)] : [];
  };
  const failures = event.failed.map(([cause, weight]) => [
    cause,
    format.fullAmount(event, weight),
    format.percent(weight, event.weight),
  ]);
  const lost = losses
    .filter(([name]) => name === event.name)
    .map(([, cause, weight]) => [cause, format.amount(event, weight)]);
  const listed = processes.filter(({ command, runtime }) => command || runtime);
  const commands = listed
    .slice(0, LISTED_PROCESSES)
    .map((process) => [format.fullName(process), process.command, process.runtime]);
  if (listed.length > commands.length) commands.push([`${listed.length - commands.length} more`]);
  return [
    ...section("Warnings", warnings.map((warning) => [warning])),
    ...section("Stacks that could not be walked", failures),
    ...section("Lost samples", lost),
    ...section("Started", startUnixMs > 0 ? [[new Date(startUnixMs).toLocaleString()]] : []),
    ...section("Processes", commands),
    ...section("Samples", [[event.name, format.fullAmount(event, event.weight)]]),
  ];
}
