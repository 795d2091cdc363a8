// Live: a watch of the points in view. If they are too many or too quick to draw, it follows a sample of them by id,
// which costs the server nothing for writes to the others.

import * as api from "../core/api.js";
import { feed } from "../core/feed.js";
import { enlarged } from "../geometry/bounds.js";

const [MOST_FOLLOWED, MOST_COORDINATES] = [10_000, 200_000];
const MOST_IDS = 1000; // The server's quick way for a filter on ids ends at 1,024.
const MOST_EVENTS_A_SECOND = 30_000;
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

/** Gives `show` the members after each part, and returns once they are more than `most`, or change too fast. */
async function follow(parts, most, show) {
  const members = new Map();
  let [events, since] = [0, 0];
  for await (const part of parts) {
    replay(members, part);
    show([...members.values()]);
    events += part.length;
    if (members.size > most || events > 2 * MOST_EVENTS_A_SECOND) return;
    if (performance.now() - since > 2000) [events, since] = [0, performance.now()];
  }
}

async function load(now, signal, publish) {
  const { index, filter, projection } = now;
  const bounds = boundsFor(now);
  const box = bounds && projection.boxOf(bounds);
  const moves = { select: ["point"], moves: true };
  if ((await api.count(index, filter, box, signal)) <= roomIn(index)) {
    const parts = api.watch(index, filter, { ...box, ...moves }, signal);
    await follow(parts, 1.5 * roomIn(index), (rows) => publish({ rows, bounds, whole: true }));
  }
  const inView = bounds && projection.boxOf(now.viewport);
  for (let most = Math.min(MOST_IDS, roomIn(index)); ; most /= 2) {
    const sampled = await api.sample(index, filter, inView, Math.ceil(most), signal);
    const parameters = [sampled.slice(0, MOST_IDS).map(({ id }) => id)];
    const parts = api.watch(index, filter ? `id in $1 and (${filter})` : "id in $1", { parameters, ...moves }, signal);
    await follow(parts, Infinity, (rows) => publish({ rows, bounds, whole: false }));
  }
}

export function startLive() {
  const question = (now) => isLive(now) && now.projection && now.viewport && [now.filter, boundsFor(now)];
  feed("moving", { question, load, lingers: true });
}
