// The form of a search: where it starts, its mode, and k.

import { byId, onSubmit, say } from "../core/dom.js";
import { formatCount, formatPosition, parsePosition } from "../core/format.js";
import { MOST_K, state, update, watch } from "../core/state.js";
import { select } from "../data/points.js";
import { searchFrom } from "../data/search.js";

const form = byId("search");
const ID_MARK = /^id:\s*/;

function textOf(origin) {
  if (!origin) return "";
  return origin.point ? formatPosition(origin.point) : `id: ${origin.id}`;
}

/** As many numbers as the index has dimensions are a position, and anything else is an id. */
function submitOrigin() {
  const [text, { dimension, ids }] = [byId("origin").value.trim(), state.index];
  const [point, id] = [parsePosition(text), text.replace(ID_MARK, "")];
  const isId = id !== "" && (ids === "text" || /^\d+$/.test(id));
  say("origin-error", null);
  if (text === "") searchFrom(null);
  else if (point?.length === dimension) searchFrom({ point });
  else if (!isId) say("origin-error", `Give ${dimension === 1 ? "a number" : `${dimension} numbers`}, or an id.`);
  else {
    searchFrom({ id });
    if (state.tool === "edit") select(id);
  }
}

function takeK() {
  const { validity, valueAsNumber } = byId("k");
  if (validity.valid) update({ k: valueAsNumber });
  say("k-error", !validity.valid && `k is a whole number from 1 to ${formatCount(MOST_K)}. It is still ${state.k}.`);
}

function showOrigin() {
  byId("origin").value = textOf(state.origin);
  say("origin-error", null);
}

function showMode() {
  form.elements.mode.value = state.mode;
  Object.assign(byId("k"), { disabled: state.mode === "stream", value: state.k, max: MOST_K });
  say("k-error", null);
}

export function startQuery() {
  onSubmit("origin-form", submitOrigin);
  onSubmit("search", takeK);
  byId("k").addEventListener("change", takeK);
  for (const choice of form.elements.mode)
    choice.addEventListener("change", () => update({ mode: choice.value, framed: false }));
  watch(["origin", "name"], showOrigin);
  watch(["mode", "k"], showMode);
  watch(["index"], () => (byId("origin").placeholder = `${state.index?.geo ? "Lat, lon" : "A position"}, or an id`));
  showMode();
}
