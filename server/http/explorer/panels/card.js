// The card of one point. It follows the stored point, except in the boxes that the user has changed, and a move writes
// only the coordinates that were typed.

import { invalid } from "../core/api.js";
import { byId, element, KeyedList, onSubmit, say, setText } from "../core/dom.js";
import { formatPosition, parsePosition } from "../core/format.js";
import { state, touch, watch } from "../core/state.js";
import { toast } from "../core/toast.js";
import { closeCard, select } from "../data/points.js";
import { searchFrom } from "../data/search.js";
import { add, moveWithUndo, perform, remove } from "../data/writes.js";

const MOST_BOXES = 4; // A longer point has one box for all its coordinates.
const NEW_POINT = Symbol("new point");
const complain = (message) => say("point-error", message);
const entry = (name, value) => element("label", { class: "entry" }, element("span", {}, name), value);

/** All that belongs to the card that is open, which is made anew for each subject. */
let card = null; // { name, subject, draft, boxes, attempt }
let fieldList = null;

/** A box of some coordinates, and the numbers that the page last put in it. */
class CoordinateBox {
  shown = [];
  input = element("input", { spellcheck: "false", required: "" });

  constructor(name, first, count) {
    Object.assign(this, { name, first, count });
  }

  get edited() {
    return this.input.value !== formatPosition(this.shown);
  }

  show(point) {
    this.shown = point.slice(this.first, this.first + this.count);
    if (this.edited) this.input.value = formatPosition(this.shown);
  }

  typed() {
    const numbers = parsePosition(this.input.value);
    if (numbers?.length === this.count) return numbers;
    throw invalid(this.count > 1 ? `Give ${this.count} numbers.` : `${this.name} must be a number.`);
  }

  /** Pairs of an axis and its new value. */
  changes() {
    return this.typed().flatMap((x, at) => (x === this.shown[at] ? [] : [[this.first + at, x]]));
  }
}

function boxesFor({ geo, dimension }) {
  if (dimension > MOST_BOXES) return [new CoordinateBox("Position", 0, dimension)];
  const names = geo ? ["Latitude", "Longitude"] : ["x", "y", "z", "w"].slice(0, dimension);
  return names.map((name, axis) => new CoordinateBox(name, axis, 1));
}

function valueOf({ value, dataset: { name, type } }) {
  if (type === "text" || type === "null") return value;
  if (type === "double" && parsePosition(value)?.length === 1) return Number(value);
  if (type === "double") throw invalid(`${name} must be a number, not “${value}”.`);
  // A fraction would widen the field for every point.
  if (!/^-?\d+$/.test(value.trim())) throw invalid(`${name} must be a whole number, not “${value}”.`);
  return BigInt(value);
}

async function addDraft(own, index) {
  const filled = [...byId("fields").querySelectorAll("input")].filter(({ value }) => value !== "");
  const fields = Object.fromEntries(filled.map((input) => [input.dataset.name, valueOf(input)]));
  const row = { id: byId("id").value || undefined, point: own.boxes.flatMap((box) => box.typed()), fields };
  const id = await add(index, row, own.attempt);
  toast(`Added point ${id} to ${index.name}.`);
  if (card === own) select(id);
}

async function moveSelected(own, index) {
  const changes = new Map(own.boxes.flatMap((box) => box.changes()));
  const typed = own.boxes.map((box) => box.input.value);
  await moveWithUndo(index, own.subject, (stored) => stored.map((x, axis) => changes.get(axis) ?? x));
  own.boxes.forEach((box, at) => {
    if (box.input.value !== typed[at]) return;
    box.shown = box.typed();
    box.input.value = formatPosition(box.shown);
  });
}

async function deleteSelected(own, index) {
  await remove(index, own.subject);
  if (card === own) closeCard();
  toast(`Deleted point ${own.subject} of ${index.name}.`);
}

/** The write keeps the card and the index that it began with. If that card has closed, a failure is told elsewhere. */
function submit(write) {
  const [own, { index }] = [card, state];
  if (!own || state.writing || !(state.draft || state.selected)) return; // A replaced index has yet to be read.
  complain(null);
  perform(
    () => write(own, index),
    (message) => (card === own ? complain : toast)(message),
  );
}

function makeField(key) {
  const [name, type] = JSON.parse(key);
  if (!type) return entry(name, element("output"));
  // A control's `name` would hide the form's own property of that name.
  const placeholder = type === "null" ? "text" : type;
  return entry(name, element("input", { "data-name": name, "data-type": type, placeholder }));
}

function showFields({ index, draft, selected }) {
  if (draft) {
    const keys = index.fields.map(({ name, type }) => JSON.stringify([name, type]));
    return fieldList.show(keys, () => {});
  }
  const entries = Object.entries(selected.fields ?? {});
  if (selected.expires_at) entries.push(["Expires at", new Date(selected.expires_at).toLocaleString()]);
  const keys = entries.map(([name]) => JSON.stringify([name]));
  fieldList.show(keys, (node, at) => setText(node.lastChild, `${entries[at][1]}`));
}

function openCard(subject, { index, draft }) {
  card = { name: index.name, subject, boxes: boxesFor(index), attempt: {} };
  complain(null);
  fieldList.show([], null);
  byId("position").replaceChildren(...card.boxes.map(({ name, input }) => entry(name, input)));
  byId("point-title").textContent = draft ? "New point" : `Point ${subject}`;
  byId("id-entry").hidden = !draft;
  Object.assign(byId("id"), { value: "", required: Boolean(draft) && index.ids === "text" });
  byId("id").placeholder = index.ids === "text" ? "text" : "the next free one";
  byId("point").scrollIntoView({ block: "nearest" });
}

function show() {
  const { selected, selectedId, draft, index, readOnly, writing } = state;
  const subject = draft ? NEW_POINT : selectedId;
  if (card && (card.subject !== subject || card.name !== index?.name)) card = null;
  if (!card || !selected) byId("confirm").close();
  byId("point").hidden = !card && !draft && !selected;
  if (!draft && !selected) return;
  if (!card) openCard(subject, state);
  for (const box of card.boxes) {
    // A click gives a draft a new position, whatever was typed.
    if (draft ? draft !== card.draft : !box.edited) box.show((draft ?? selected).point);
    box.input.readOnly = readOnly;
  }
  card.draft = draft;
  showFields(state);
  const isReady = !writing && (draft || card.boxes.some((box) => box.edited));
  setText(byId("save"), draft ? "Add point" : "Move");
  Object.assign(byId("save"), { hidden: readOnly, disabled: !isReady });
  Object.assign(byId("delete"), { hidden: readOnly || !selected, disabled: writing });
  byId("from-here").hidden = !selected;
}

/** The ring of a draft goes to the position that is typed. */
function followTyping() {
  const point = parsePosition(card.boxes.map(({ input }) => input.value).join());
  if (state.draft && point?.length === state.index.dimension) state.draft.point = point;
  touch("draft");
}

export function startCard() {
  fieldList = new KeyedList(byId("fields"), makeField);
  watch(["selected", "selectedId", "draft", "index", "readOnly", "writing"], show);
  onSubmit("point", () => submit(card?.subject === NEW_POINT ? addDraft : moveSelected));
  byId("position").addEventListener("input", followTyping);
  byId("close").addEventListener("click", closeCard);
  byId("from-here").addEventListener("click", () => searchFrom({ id: card.subject }));
  byId("delete").addEventListener("click", () => {
    byId("doomed").textContent = card.subject;
    byId("confirm").showModal();
  });
  for (const id of ["keep", "confirm-delete"]) byId(id).addEventListener("click", () => byId("confirm").close());
  byId("confirm-delete").addEventListener("click", () => submit(deleteSelected));
}
