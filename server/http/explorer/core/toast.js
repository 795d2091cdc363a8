// A short message over the picture, perhaps with an undo.

import { byId } from "./dom.js";
import { state, watch } from "./state.js";

const [TOAST_MS, UNDO_MS] = [8000, 20_000];
let timer = 0;

export function toast(text, undo = null) {
  byId("toast-text").textContent = text;
  byId("undo").hidden = !undo;
  byId("undo").onclick = undo;
  byId("toast").hidden = false;
  clearTimeout(timer);
  timer = setTimeout(() => (byId("toast").hidden = true), undo ? UNDO_MS : TOAST_MS);
}

export function startToast() {
  watch(["writing"], () => (byId("undo").disabled = state.writing));
}
