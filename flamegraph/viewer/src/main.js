// Loads the profile and starts each view.

import { Analysis } from "#viewer/data/analysis.js";
import { loadProfile } from "#viewer/data/profile.js";
import { startFlameView } from "#viewer/flame/view.js";
import { startAssembly } from "#viewer/panels/assembly.js";
import { startCallTree } from "#viewer/panels/call-tree.js";
import { startChanges } from "#viewer/panels/changes.js";
import { startFooter } from "#viewer/panels/footer.js";
import { startFunctionTable } from "#viewer/panels/functions.js";
import { startHeader } from "#viewer/panels/header.js";
import { startMemory } from "#viewer/panels/memory.js";
import { startNeighbors } from "#viewer/panels/neighbors.js";
import { startOwnList } from "#viewer/panels/own.js";
import { startSlowest } from "#viewer/panels/slowest.js";
import { startSource } from "#viewer/panels/source.js";
import { startSteps } from "#viewer/panels/steps.js";
import { startToolbar } from "#viewer/panels/toolbar.js";
import { Store } from "#viewer/state.js";
import { startTimeline } from "#viewer/timeline/view.js";
import { byId } from "#viewer/ui/dom.js";
import { startShortcuts } from "#viewer/ui/shortcuts.js";
import { startSplitters } from "#viewer/ui/splitters.js";
import { startTheme } from "#viewer/ui/theme.js";

// In order of rendering: the flame graph takes the room that the others leave.
const VIEWS = [
  startTheme,
  startHeader,
  startToolbar,
  startSteps,
  startTimeline,
  startFunctionTable,
  startOwnList,
  startSlowest,
  startMemory,
  startChanges,
  startNeighbors,
  startSource,
  startAssembly,
  startFooter,
  startCallTree,
  startFlameView,
  startShortcuts,
  startSplitters,
];

try {
  const profile = await loadProfile();
  const analysis = new Analysis(profile, new Store(profile.opening));
  byId("app").hidden = false;
  for (const start of VIEWS) start(analysis);
  analysis.store.render();
  byId("loading").remove();
} catch (error) {
  byId("app").hidden = true;
  byId("loading").textContent =
    `This profile cannot be shown (${error}). If the file was cut short, write it again.`;
  throw error;
}
