// The filter. The server judges an expression first, so a wrong one leaves the last good one in force.

import * as api from "./api.js";
import { byId, onSubmit, say } from "./dom.js";
import { attempt } from "./notices.js";
import { resample } from "./sampler.js";
import { repeatSearch } from "./search.js";
import { Latest, state, update, watch } from "./state.js";

const checking = new Latest();

function apply() {
  const [filter, { index }] = [byId("filter").value.trim(), state];
  const work = async () => {
    await api.count(index, filter, null, checking.start());
    if (state.index?.name !== index.name) return;
    say("filter-error", null);
    if (filter === state.filter) return;
    update({ filter });
    await Promise.all([resample(), repeatSearch({ changed: true })]);
  };
  attempt(work, (message) => say("filter-error", message));
}

function exampleFor(index) {
  const field = index?.fields.find(({ name, type }) => /^\w+$/.test(name) && (type === "int" || type === "double"));
  return field ? `${field.name} > 1000` : index?.ids === "text" ? "id >= 'm'" : "id < 1000";
}

export function startFilter() {
  onSubmit("filter-form", apply);
  byId("filter").addEventListener("input", () => byId("filter").value === "" && apply());
  watch(["index"], () => (byId("filter").placeholder = `Filter: ${exampleFor(state.index)}`));
  watch(["filter"], () => byId("filter-form").classList.toggle("active", state.filter !== ""));
}
