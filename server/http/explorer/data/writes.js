// The writes. Each is given its index, and never looks at which one is open. Each reads afresh what it is about to
// change, and may be repeated after a lost reply without doing anything twice.

import * as api from "../core/api.js";
import { state, update } from "../core/state.js";
import { toast } from "../core/toast.js";
import { regionOf, suits } from "../geometry/shapes.js";
import { poll, spaceOf } from "./catalog.js";

const MOST_TRIES = 20;
const UNSURE = "The reply was lost, so this may have been saved. It is safe to try again.";

const alike = (a, b) => a.every((x, axis) => x === b[axis] || Math.fround(x) === Math.fround(b[axis]));
const same = (a, b) => a.every((x, axis) => x === b[axis]);

/** Runs one write at a time. Why it failed goes to `tell`. */
export async function perform(write, tell = toast) {
  if (state.writing) return;
  update({ writing: true });
  try {
    await write();
  } catch (error) {
    if (!(error instanceof api.ApiError)) throw error;
    if (error.code === "outcome_unknown") tell(UNSURE);
    else tell(error.code === "lost" ? "The server does not answer. Nothing was changed." : error.message);
  } finally {
    update({ writing: false });
    poll();
  }
}

/** The index as it is now, if `trait` shows it to be the one that the user saw. */
async function confirm(index, trait = ({ identity }) => identity) {
  const present = (await api.listIndexes()).find(({ name }) => name === index.name);
  if (!present) throw api.invalid(`The index ${index.name} is gone.`);
  if (trait(present) !== trait(index))
    throw api.invalid(`Nothing was changed, since ${index.name} has been replaced or its server has restarted.`);
  return present;
}

async function read(index, id) {
  const row = await api.getPoint(index, id);
  if (!row) throw api.invalid(`Point ${id} is no longer there.`);
  return row;
}

/**
 * `destination` is given the stored position, and again if another writer changes that before the write. Returns
 * { from, to }, which is what an undo needs.
 */
async function move(index, id, destination) {
  await confirm(index);
  for (let tries = 0, tried; tries < MOST_TRIES; tries++) {
    const from = (await read(index, id)).point;
    if (tried && same(from, tried.to)) return tried; // The browser sent it twice, and the first applied.
    const to = destination(from);
    tried = { from, to: index.precision === "single" ? to.map(Math.fround) : to };
    if (same(from, to) || (await api.movePoint(index, id, from, to))) return tried;
  }
  throw api.invalid(`Other writers keep moving point ${id}, so nothing was changed.`);
}

/** Moves a point, and offers to undo that for as long as it stays where it was put. */
export async function moveWithUndo(index, id, destination) {
  const { from, to } = await move(index, id, destination);
  const back = (stored) => {
    if (same(stored, to) || same(stored, from)) return from;
    throw api.invalid(`Point ${id} has been moved again since, so it stays where it is.`);
  };
  const undo = async () => {
    await move(index, id, back);
    toast(`Moved point ${id} of ${index.name} back.`);
  };
  const retry = (message) => toast(message, message === UNSURE ? () => perform(undo, retry) : null);
  if (same(from, to)) toast(`Point ${id} is there already.`);
  else toast(`Moved point ${id} of ${index.name}.`, () => perform(undo, retry));
}

function isCopyOf(stored, { point, fields }) {
  const had = stored.fields ?? {};
  const equal = ([name, value]) => (typeof value === "bigint" ? `${value}` === `${had[name]}` : value === had[name]);
  const sameNames = Object.keys(had).length === Object.keys(fields).length;
  return alike(stored.point, point) && sameNames && Object.entries(fields).every(equal);
}

/** True also if an earlier try has put it there. */
async function insertOnce(index, row) {
  if (await api.insert(index, row)) return true;
  const stored = await api.getPoint(index, row.id);
  return Boolean(stored) && isCopyOf(stored, row);
}

/**
 * Returns the point's id. A row without one gets the next free id, which is chosen here and not by the server, so that
 * a second try cannot make a second point. `attempt` remembers it, with the row, from one try to the next.
 */
export async function add(index, row, attempt) {
  if (row.id !== undefined) {
    if (await insertOnce(await confirm(index, spaceOf), row)) return row.id;
    throw api.invalid("Another point has this id.");
  }
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    const present = await confirm(index, spaceOf);
    const earlier = attempt.row && (await api.getPoint(index, attempt.row.id));
    if (earlier && isCopyOf(earlier, attempt.row)) {
      if (isCopyOf(earlier, row)) return earlier.id;
      throw api.invalid(`The earlier try was saved, as point ${earlier.id}. Close this card to add another.`);
    }
    attempt.row = { ...row, id: attempt.row && !earlier ? attempt.row.id : present.next_id };
    if (await insertOnce(present, attempt.row)) return attempt.row.id;
  }
  throw api.invalid("Other writers keep taking the next id. Give one yourself.");
}

/** A point that is already gone is no error, since that may be the work of an earlier try. */
export async function remove(index, id) {
  await confirm(index);
  await api.deletePoint(index, id);
}

/** Makes the zone set if there is none. A zone that has the id stays as it is. */
export async function saveZone(index, shape, setName, id) {
  const set = (await api.listIndexes()).find(({ name }) => name === setName) ?? null;
  if (set && !suits(set, index)) throw api.invalid(`${setName} is not a zone set for the points of ${index.name}.`);
  if (!set) await api.createZoneSet(setName, index).catch((error) => error.code === "exists" || Promise.reject(error));
  const region = regionOf(shape, index);
  if (await api.insert(set ?? { name: setName }, { id, region })) return;
  const numbersOf = (given) => [given?.centre, given?.radius, given?.polygon?.coordinates].flat(Infinity).join();
  const stored = await api.getPoint({ name: setName }, id);
  if (numbersOf(stored?.region) !== numbersOf(region)) throw api.invalid("Another zone has this name.");
}
