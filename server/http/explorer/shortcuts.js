// Keys that work anywhere but in a field. Those that steer the stage are among its gestures.

import { byId } from "./dom.js";
import { closeCard } from "./editor.js";
import { fitSearch } from "./results.js";
import { clearSearch, stopSearch } from "./search.js";
import { state } from "./state.js";
import { takeTool } from "./tools.js";
import { fitAll } from "./view.js";

function stepBack() {
  if (state.dragged) return;
  if (state.search?.running) stopSearch();
  else if (state.selected || state.draft) closeCard();
  else clearSearch();
}

const KEYS = {
  s: () => takeTool("search"),
  e: () => takeTool("edit"),
  a: () => takeTool("add"),
  z: fitSearch,
  0: fitAll,
  "/": () => byId("filter").focus(),
  Escape: stepBack,
};

export function startShortcuts() {
  const handle = (event) => {
    const busy = event.target.closest("dialog, select, input:not([type=radio], [type=checkbox])");
    if (busy || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, event.key)) return;
    event.preventDefault();
    KEYS[event.key]();
  };
  addEventListener("keydown", handle, { capture: true }); // Ahead of the stage, whose Escape ends a drag.
}
