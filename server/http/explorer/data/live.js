// Live: a watch of the points in view. If they are too many or too quick to draw, it follows a sample of them by id,
// which costs the server nothing for writes to the others.

import * as api from "../core/api.js";
import { feed } from "../core/feed.js";
import { enlarged } from "../geometry/bounds.js";

const [MOST_FOLLOWED, MOST_COORDINATES] = [10_000, 200_000];
const MOST_IDS = 1000; // The server's quick way for a filter on ids ends at 1,024.
const MOST_EVENTS_A_SECOND = 30_000;
const RATE_SECONDS = 2; // over which that rate is measured
const MOVES = { select: ["point"], moves: true };
const MARGIN = 1.3; // times the view, so that a short pan shows no gap
const TRAIL_LENGTH = 12;

/** A hidden tab gives up its watches, since a browser has few connections to a server. */
export const isLive = ({ live, visible, index }) => live && visible && index.hasPoints;

/** Brings a Map of members up to date. Each keeps a `trail` of its earlier positions. */
export function replay(members, events) {
  for (const row of events) {
    if (row.event === "exit") {
      members.delete(row.id);
      continue;
    }
    const before = members.get(row.id);
    row.trail = before?.trail ?? [];
    if (before && row.trail.push(before.point) > TRAIL_LENGTH) row.trail.shift();
    members.set(row.id, row);
  }
}

const roomIn = (index) => Math.min(MOST_FOLLOWED, MOST_COORDINATES / index.dimension);

/** Null for all of space, which is what a small index gets, so that its watch outlasts a move of the camera. */
function boundsFor({ index, projection, viewport }) {
  return index.points > roomIn(index) && projection.boxOf(viewport) ? enlarged(viewport, MARGIN) : null;
}

/**
 * Gives `show` the members after each part, while their number is within the limits. Returns whether it gave up
 * because they change too fast.
 */
async function follow(parts, [fewest, most], show) {
  const members = new Map();
  let [events, since] = [0, -Infinity];
  for await (const part of parts) {
    replay(members, part);
    show([...members.values()]);
    events += part.length;
    if (members.size < fewest || members.size > most) return false;
    if (events > RATE_SECONDS * MOST_EVENTS_A_SECOND) return true;
    if (performance.now() - since > 1000 * RATE_SECONDS) [events, since] = [0, performance.now()];
  }
}

function followAll({ index, filter }, box, signal, show) {
  return follow(api.watch(index, filter, { ...box, ...MOVES }, signal), [0, 1.5 * roomIn(index)], show);
}

/** It ends when half of the sample has gone. */
async function followSome({ index, filter }, box, most, signal, show) {
  const ids = (await api.sample(index, filter, box, Math.ceil(most), signal)).slice(0, MOST_IDS).map(({ id }) => id);
  const where = filter ? `id in $1 and (${filter})` : "id in $1";
  return follow(api.watch(index, where, { parameters: [ids], ...MOVES }, signal), [ids.length / 2, Infinity], show);
}

async function load(now, signal, publish) {
  const { index, filter, projection, viewport } = now;
  const bounds = boundsFor(now);
  const [around, inView] = [bounds, viewport].map((each) => bounds && projection.boxOf(each));
  const shower = (whole) => (rows) => publish({ rows, bounds, whole });
  for (let room = roomIn(index); ;) {
    const total = await api.count(index, filter, around, signal);
    const isTooFast = await (total <= room
      ? followAll(now, around, signal, shower(true))
      : followSome(now, inView, Math.min(room, MOST_IDS), signal, shower(false)));
    if (isTooFast) room = Math.min(room, total) / 4;
  }
}

export function startLive() {
  const question = (now) => isLive(now) && now.projection && now.viewport && [now.filter, boundsFor(now)];
  feed("moving", { question, load, lingers: true });
}
