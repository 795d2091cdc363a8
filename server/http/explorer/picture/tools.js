// What a click or a drag on the stage does, by the tool in hand. A tool has a hint, tap(), and perhaps grab() and
// hover(), as in gestures.js.

import { byId, setText } from "../core/dom.js";
import { captionOf } from "../core/format.js";
import { state, update, watch } from "../core/state.js";
import { toast } from "../core/toast.js";
import { closeCard, select } from "../data/points.js";
import { searchFrom } from "../data/search.js";
import { moveWithUndo, perform } from "../data/writes.js";
import { takesShapes } from "../geometry/shapes.js";
import { listenForGestures } from "./gestures.js";
import { spotOf } from "./pen.js";
import { carrierTo, pointAt, positionAt } from "./pointing.js";
import { circleTool, polygonTool } from "./sketch.js";

const choices = byId("tools").elements.tool;

const searchTool = {
  get hint() {
    return state.projection?.depth ? "Click a point to search from it." : "Click anywhere to search from there.";
  },
  tap(spot, reach) {
    if (!state.projection.depth) return searchFrom({ point: positionAt(spot) });
    const row = pointAt(spot, 3 * reach);
    if (row) searchFrom({ id: row.id });
    else toast("Click on a point: here a spot alone is not a position.");
  },
};

const editTool = {
  get hint() {
    return state.readOnly ? "Click a point to see its fields." : "Drag a point to move it, or click it.";
  },
  tap(spot, reach) {
    const row = pointAt(spot, reach);
    if (row) select(row.id);
    else closeCard();
  },
  grab(start, reach) {
    const { index, projection, readOnly, writing } = state;
    const row = !readOnly && !writing && pointAt(start, reach);
    if (!row) return null;
    const cancel = () => update({ dragged: null });
    const whileOpen = (act) => (spot) => state.projection === projection && act(spot);
    select(row.id);
    return {
      cancel,
      drag: whileOpen((spot) => update({ dragged: { row, point: positionAt(spot, row.point) } })),
      drop: whileOpen((spot) => perform(() => moveWithUndo(index, row.id, carrierTo(spot))).then(cancel)),
    };
  },
};

const addTool = {
  hint: "Click where the new point goes.",
  tap(spot) {
    const like = state.projection.depth ? pointAt(spot, Infinity)?.point : undefined;
    update({ draft: { point: positionAt(spot, like) }, selectedId: null });
  },
};

const TOOLS = { search: searchTool, edit: editTool, add: addTool, circle: circleTool, polygon: polygonTool };

function isOffered(name, { index, readOnly }) {
  if (name === "circle" || name === "polygon") return Boolean(index) && takesShapes(index);
  return name !== "add" || !readOnly;
}

export function takeTool(tool) {
  if (isOffered(tool, state)) update({ tool, draft: null, sketch: null, hovered: null });
}

const toolInHand = () => (state.projection && state.index.hasPoints ? TOOLS[state.tool] : {});

function hover(spot, reach) {
  const tool = toolInHand();
  if (spot && tool.hover) tool.hover(spot);
  else update({ hovered: (spot && tool.tap && pointAt(spot, reach)) || null });
}

/** A hovered point that came from a watch goes where that says. */
function followHovered() {
  const { hovered, moving, search } = state;
  const present = (finding) => finding?.rows.find(({ id }) => id === hovered.id);
  if (hovered?.event) update({ hovered: present(moving) ?? present(search) ?? null });
}

function showTip() {
  const [tip, { hovered, named, index, projection }] = [byId("tip"), state];
  tip.hidden = !hovered || !projection;
  byId("surface").classList.toggle("on-point", Boolean(hovered));
  if (tip.hidden) return;
  const [[x, y], caption] = [spotOf(hovered.point), captionOf(named ?? hovered, index)];
  setText(tip, caption === hovered.id ? caption : `${caption} · ${hovered.id}`);
  const left = Math.max(Math.min(x - tip.offsetWidth / 2, tip.parentElement.clientWidth - tip.offsetWidth), 0);
  tip.style.translate = `${left}px calc(${y - 14}px - 100%)`;
}

function showTool() {
  if (state.index && !isOffered(state.tool, state)) takeTool("search");
  for (const choice of choices) choice.parentElement.hidden = !isOffered(choice.value, state);
  setText(byId("edit-name"), state.readOnly ? "Inspect" : "Edit");
  choices.value = state.tool;
  byId("surface").dataset.tool = state.tool;
  setText(byId("hint"), TOOLS[state.tool].hint);
}

export function startTools() {
  const passOn = (gesture) => (spot, reach) => toolInHand()[gesture]?.(spot, reach);
  listenForGestures(byId("surface"), { tap: passOn("tap"), grab: passOn("grab"), hover });
  byId("tools").addEventListener("change", () => takeTool(choices.value));
  watch(["moving", "search"], followHovered);
  watch(["hovered", "named", "camera"], showTip);
  watch(["tool", "projection", "readOnly", "index"], showTool);
}
