// The switches of the layers, and the line that says how much of the index the picture has.

import { byId, offer, say } from "../core/dom.js";
import { counted, formatCount } from "../core/format.js";
import { state, update, watch } from "../core/state.js";
import { suits } from "../geometry/shapes.js";
import { largestIn } from "../picture/ground.js";

const MOST_DOUBLES = 16; // An index of more dimensions stores floats.
const OFFERED = {
  heat: ({ projection }) => projection?.gridded,
  curve: ({ index }) => index.kind === "morton",
  blocks: ({ index }) => index.dimension <= MOST_DOUBLES && index.kind !== "kmeans" && index.kind !== "forest",
  live: () => true,
};

function showSwitches() {
  const { index, indexes, zoneSet, projection } = state;
  for (const [name, offered] of Object.entries(OFFERED)) {
    byId(name).checked = state[name];
    byId(name).parentElement.hidden = !index || !offered(state);
  }
  const sets = index ? indexes.filter((set) => suits(set, index)).map(({ name }) => [name, name]) : [];
  const missing = zoneSet && !sets.some(([name]) => name === zoneSet) ? [[zoneSet, `${zoneSet} (missing)`]] : [];
  offer(byId("zone-sets"), [["", "None"], ...sets, ...missing]);
  byId("zone-sets").value = zoneSet;
  byId("credit").hidden = !projection?.world;
}

function countsText({ overview, detail, moving, density, filter, busy }) {
  const noun = filter ? "matching point" : "point";
  const shown = detail ?? overview;
  if (!shown) return null;
  if (busy.has("overview")) return "Sampling…";
  if (moving?.whole) return `Live: ${counted(moving.rows.length, noun)}${moving.bounds ? " in and near the view" : ""}`;
  const all = `${counted(shown.total, noun)}${detail ? " in view" : ""}`;
  if (moving) return `Live: ${formatCount(moving.rows.length)} of ${all}. Zoom in to follow all.`;
  if (density) return `${all}, up to ${formatCount(largestIn(density.counts))} in a cell`;
  return shown.rows.length < shown.total ? `Sample: ${formatCount(shown.rows.length)} of ${all}` : all;
}

export function startLayers() {
  for (const name of Object.keys(OFFERED))
    byId(name).addEventListener("change", () => update({ [name]: byId(name).checked }));
  byId("zone-sets").addEventListener("change", () => update({ zoneSet: byId("zone-sets").value }));
  addEventListener("pointerdown", ({ target }) => byId("layers").contains(target) || (byId("layers").open = false));
  watch(["index", "indexes", "projection", "zoneSet", ...Object.keys(OFFERED)], showSwitches);
  watch(["overview", "detail", "moving", "density", "busy"], () => say("counts", countsText(state)));
}
