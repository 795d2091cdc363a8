// Keys that work anywhere but in a field, and Escape, which works there too. Those that steer the stage are among its
// gestures.

import { byId } from "../core/dom.js";
import { state, update } from "../core/state.js";
import { closeCard } from "../data/points.js";
import { searchFrom, stopStream } from "../data/search.js";
import { fitAll, fitSearch } from "../picture/framing.js";
import { takeTool } from "../picture/tools.js";

function stepBack() {
  if (state.dragged) return;
  if (byId("layers").open) byId("layers").open = false;
  else if (state.sketch) update({ sketch: null });
  else if (state.search?.running) stopStream();
  else if (state.selectedId !== null || state.draft) closeCard();
  else if (state.origin) searchFrom(null);
  else update({ shape: null });
}

const KEYS = {
  s: () => takeTool("search"),
  e: () => takeTool("edit"),
  a: () => takeTool("add"),
  c: () => takeTool("circle"),
  p: () => takeTool("polygon"),
  l: () => update({ live: !state.live }),
  z: fitSearch,
  0: fitAll,
  g: () => byId("origin").select(),
  "/": () => byId("filter").focus(),
  Escape: stepBack,
};

function handle(event) {
  const { target, key } = event;
  const field = target.closest("select, input:not([type=radio], [type=checkbox])");
  const isForUs = !target.closest("dialog") && !event.isComposing && (!field || key === "Escape");
  if (!isForUs || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, key)) return;
  event.preventDefault();
  if (field) byId("surface").focus({ focusVisible: false });
  KEYS[key]();
}

export function startShortcuts() {
  addEventListener("keydown", handle, { capture: true }); // Ahead of the stage, whose Escape ends a drag.
}
