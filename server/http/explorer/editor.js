// The card of one point, and the three writes: add, move and delete.

import * as api from "./api.js";
import { refresh } from "./catalog.js";
import { byId, element, onSubmit, say } from "./dom.js";
import { attempt, toast } from "./notices.js";
import { searchFrom } from "./search.js";
import { Latest, state, update, watch } from "./state.js";

const selections = new Latest();
const complain = (message) => say("point-error", message);
const invalid = (message) => new api.ApiError({ code: "invalid", message });
const gone = (id) => invalid(`Point ${id} is no longer there.`);

async function read(index, id, signal) {
  const row = await api.getPoint(index, id, signal);
  if (!row) throw gone(id);
  return row;
}

export function select(id) {
  return attempt(async () => {
    const { index } = state;
    const selected = await read(index, id, selections.start());
    if (state.index?.name === index.name) update({ selected, draft: null });
  });
}

export function closeCard() {
  selections.abort();
  update({ selected: null, draft: null });
}

/** `destination` is given the stored position, which a sample may no longer have. */
export async function move(id, destination, undoable = true) {
  const { index } = state;
  const { point } = await read(index, id);
  if (!(await api.movePoint(index, id, destination(point)))) throw gone(id);
  if (undoable) toast(`Moved point ${id}.`, () => attempt(() => move(id, () => point, false)));
  else toast(`Moved point ${id} back.`);
  await select(id);
  await refresh();
}

function numberFrom(text, what) {
  if (text === "" || !Number.isFinite(Number(text))) throw invalid(`${what} must be a number, not “${text}”.`);
  return Number(text);
}

function typedPosition() {
  const words = byId("position")
    .value.trim()
    .split(/[\s,]+/);
  return words.map((word) => numberFrom(word, "A coordinate"));
}

function valueOf({ value, dataset: { name, type } }) {
  if (type === "text" || type === "null") return value;
  if (type === "double") return numberFrom(value.trim(), name);
  // A fraction would widen the field for every point.
  if (!/^-?\d+$/.test(value.trim())) throw invalid(`${name} must be a whole number, not “${value}”.`);
  return BigInt(value);
}

async function add() {
  const filled = [...byId("fields").querySelectorAll("input")].filter(({ value }) => value !== "");
  const fields = Object.fromEntries(filled.map((input) => [input.dataset.name, valueOf(input)]));
  const id = await api.addPoint(state.index, { id: byId("id").value || undefined, point: typedPosition(), fields });
  if (id === null) throw invalid("Another point has this id.");
  toast(`Added point ${id}.`);
  await select(id);
  await refresh();
}

async function deleteSelected() {
  const { index, selected } = state;
  if (!(await api.deletePoint(index, selected.id))) throw gone(selected.id);
  closeCard();
  toast(`Deleted point ${selected.id}.`);
  await refresh();
}

function fieldInputs({ fields }) {
  return fields.map(({ name, type }) => {
    // A control's `name` would hide the form's own property of that name.
    const input = element("input", {
      "data-name": name,
      "data-type": type,
      placeholder: type === "null" ? "text" : type,
    });
    return element("label", { class: "entry" }, element("span", {}, name), input);
  });
}

function fieldValues({ fields = {}, expires_at: expiry }) {
  const entries = [...Object.entries(fields), ...(expiry ? [["Expires", new Date(expiry).toLocaleString()]] : [])];
  return entries.map(([name, value]) =>
    element("div", { class: "entry" }, element("span", {}, name), element("output", {}, `${value}`)),
  );
}

function show() {
  const { selected, draft, index, readOnly } = state;
  const card = byId("point");
  const stillAdding = draft && !card.hidden && !byId("id-entry").hidden; // What is typed outlasts a new position.
  card.hidden = !selected && !draft;
  if (card.hidden) return;
  byId("position").value = (draft ?? selected.point).join(", ");
  if (stillAdding) return;
  complain(null);
  byId("point-title").textContent = draft ? "New point" : `Point ${selected.id}`;
  byId("id-entry").hidden = !draft;
  Object.assign(byId("id"), { value: "", required: Boolean(draft) && index.ids === "text" });
  byId("id").placeholder = index.ids === "text" ? "text" : "the next free one";
  byId("position").readOnly = readOnly;
  byId("position-name").textContent = index.geo ? "Lat, lon" : "Position";
  byId("fields").replaceChildren(...(draft ? fieldInputs(index) : fieldValues(selected)));
  Object.assign(byId("save"), { textContent: draft ? "Add point" : "Move", hidden: readOnly, disabled: !draft });
  byId("delete").hidden = readOnly || !selected;
  byId("from-here").hidden = !selected;
  card.scrollIntoView({ block: "nearest" });
}

export function startEditor() {
  watch(["selected", "draft", "readOnly"], show);
  onSubmit("point", () => attempt(state.draft ? add : () => move(state.selected.id, typedPosition), complain));
  byId("position").addEventListener("input", () => (byId("save").disabled = false));
  byId("close").addEventListener("click", closeCard);
  byId("from-here").addEventListener("click", () => searchFrom(state.selected));
  byId("delete").addEventListener("click", () => {
    byId("doomed").textContent = state.selected.id;
    byId("confirm").showModal();
  });
  for (const id of ["keep", "confirm-delete"]) byId(id).addEventListener("click", () => byId("confirm").close());
  byId("confirm-delete").addEventListener("click", () => attempt(deleteSelected, complain));
}
