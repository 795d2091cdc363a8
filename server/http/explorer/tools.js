// What a click or a drag on the stage does, by the tool in hand.

import { camera } from "./camera.js";
import { byId } from "./dom.js";
import { closeCard, move, select } from "./editor.js";
import { captionOf, decimalsFor } from "./format.js";
import { listenForGestures } from "./gestures.js";
import { attempt, toast } from "./notices.js";
import { searchFrom } from "./search.js";
import { cloud } from "./stage.js";
import { state, update, watch } from "./state.js";

const MOST_MARKED = 200; // answers that take precedence over the cloud
const choices = byId("tools").elements.tool;

/** Answers and the selected point need not be in the sample, and are drawn over it. */
function pointAt(spot, reach) {
  const { selected, search, projection } = state;
  const gapTo = ({ point }) => Math.hypot(...camera.toScreen(projection.place(point)).map((x, axis) => x - spot[axis]));
  const closest = (rows) => rows.filter((row) => row && gapTo(row) <= reach).sort((a, b) => gapTo(a) - gapTo(b))[0];
  const marked = closest([selected, ...(search?.rows.slice(0, MOST_MARKED) ?? [])]);
  return marked && gapTo(marked) <= reach / 2 ? marked : closest([marked, cloud.pick(spot, reach)]);
}

/** Takes a point to the spot as it is now. Coordinates that change get no more decimals than a pixel is worth. */
function carrierTo(spot) {
  const [{ projection }, place, decimals] = [state, camera.toPlane(spot), decimalsFor(0.1 / camera.scale)];
  const tidy = (x) => (decimals < 20 ? Number(x.toFixed(decimals)) : x);
  return (like) => projection.lift(place, like).map((x, axis) => (x === like?.[axis] ? x : tidy(x)));
}

const positionAt = (spot, like) => carrierTo(spot)(like);

const taps = {
  search(spot, reach) {
    if (!state.projection.depth) return searchFrom({ point: positionAt(spot) });
    const row = pointAt(spot, 3 * reach);
    if (row) searchFrom(row);
    else toast("Click on a point: here a spot alone is not a position.");
  },
  edit(spot, reach) {
    const row = pointAt(spot, reach);
    if (row) select(row.id);
    else closeCard();
  },
  add(spot) {
    const like = state.projection.depth ? pointAt(spot, Infinity)?.point : undefined;
    update({ draft: positionAt(spot, like), selected: null });
  },
};

function grab(start, reach) {
  const row = state.tool === "edit" && !state.readOnly && state.projection && pointAt(start, reach);
  if (!row) return null;
  const cancel = () => update({ dragged: null });
  return {
    cancel,
    drag: (spot) => update({ dragged: { row, point: positionAt(spot, row.point) } }),
    drop: (spot) => attempt(() => move(row.id, carrierTo(spot))).then(cancel),
  };
}

function hover(spot, reach) {
  const picks =
    spot && state.projection && (state.tool === "edit" || (state.tool === "search" && state.projection.depth));
  const hovered = (picks && pointAt(spot, reach)) || null;
  if (hovered !== state.hovered) update({ hovered });
}

function showTip() {
  const [tip, { hovered, projection, index }] = [byId("tip"), state];
  tip.hidden = !hovered;
  byId("surface").classList.toggle("on-point", Boolean(hovered));
  if (!hovered) return;
  const [x, y] = camera.toScreen(projection.place(hovered.point));
  tip.textContent = captionOf(hovered, index);
  tip.style.translate = `calc(${x}px - 50%) calc(${y - 14}px - 100%)`;
}

function hintFor({ tool, projection, readOnly }) {
  if (tool === "add") return "Click where the new point goes.";
  if (tool === "edit") return readOnly ? "Click a point to see its fields." : "Drag a point to move it, or click it.";
  return projection?.depth ? "Click a point to search from it." : "Click anywhere to search from there.";
}

function showTool() {
  byId("tool-add").disabled = state.readOnly;
  byId("edit-name").textContent = state.readOnly ? "Inspect" : "Edit";
  choices.value = byId("surface").dataset.tool = state.tool;
  byId("hint").textContent = hintFor(state);
}

export function takeTool(tool) {
  if (tool !== "add" || !state.readOnly) update({ tool, draft: null, hovered: null });
}

export function startTools() {
  const tap = (spot, reach) => state.projection && taps[state.tool](spot, reach);
  listenForGestures(byId("surface"), { tap, grab, hover });
  byId("tools").addEventListener("change", () => takeTool(choices.value));
  watch(["hovered", "camera"], showTip);
  watch(["tool", "projection", "readOnly"], showTool);
}
