// The filter. The server judges an expression first, so a wrong one leaves the last good one in force.

import * as api from "../core/api.js";
import { byId, onSubmit, say } from "../core/dom.js";
import { state, touch, update, watch } from "../core/state.js";

let checking = null; // an AbortController

function endCheck() {
  checking?.abort();
  state.busy.delete("filter");
  touch("busy");
}

async function apply() {
  const [filter, { index }] = [byId("filter").value.trim(), state];
  endCheck();
  checking = new AbortController();
  const { signal } = checking;
  const isWanted = () => !signal.aborted && state.name === index.name;
  state.busy.add("filter");
  try {
    if (filter) await api.count(index, filter, null, signal);
    if (isWanted()) update({ filter });
    if (isWanted()) say("filter-error", null);
  } catch (error) {
    if (isWanted()) say("filter-error", error.message);
  }
  if (!signal.aborted) endCheck();
}

function exampleFor(index) {
  const field = index?.fields.find(({ name, type }) => /^\w+$/.test(name) && (type === "int" || type === "double"));
  return field ? `${field.name} > 1000` : index?.ids === "text" ? "id >= 'm'" : "id < 1000";
}

function show() {
  byId("filter").value = state.filter;
  byId("filter-form").classList.toggle("active", state.filter !== "");
  say("filter-error", null);
}

export function startFilter() {
  onSubmit("filter-form", apply);
  byId("filter").addEventListener("input", () => byId("filter").value === "" && apply());
  watch(["index"], () => (byId("filter").placeholder = `Filter: ${exampleFor(state.index)}`));
  watch(["filter", "name"], show);
}
