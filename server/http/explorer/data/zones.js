// The zones on show, and the tally of the points in them, or in the drawn shape if there is one.

import * as api from "../core/api.js";
import { feed, versionOf } from "../core/feed.js";
import { fits, regionOf, suits } from "../geometry/shapes.js";
import { isLive } from "./live.js";

export const SHAPE = ""; // the drawn shape's key among the counts, which no zone has as its id
const MOST_ZONES = 2000;
const MOST_WATCHED = 100_000; // A watch begins by listing its members.
const MOST_CROSSINGS = 30;

/** The open zone set, or the one chosen for the open index. */
export function zoneSetOf({ index, indexes, zoneSet }) {
  return index.zones ? index : indexes.find((set) => set.name === zoneSet && suits(set, index));
}

export const shapeOf = ({ index, shape }) => (index && shape && fits(shape, index) ? shape : null);

async function loadZones(now, signal, publish) {
  const [set, filter] = [zoneSetOf(now), now.index.zones ? now.filter : ""];
  const [rows, total] = await Promise.all([
    api.sample(set, filter, null, MOST_ZONES, signal),
    api.count(set, filter, null, signal),
  ]);
  publish({ rows: rows.sort((a, b) => a.id.localeCompare(b.id, "en", { numeric: true })), total });
}

function tallyUp(counts, events) {
  for (const { event, zone = SHAPE } of events)
    counts.set(zone, (counts.get(zone) ?? 0) + (event === "enter" ? 1 : -1));
}

async function watchCrossings(parts, publish) {
  const counts = new Map();
  let crossings = null; // The first part has the members, which have crossed nothing.
  for await (const part of parts) {
    tallyUp(counts, part);
    const latest = part.slice(-MOST_CROSSINGS).map((event) => ({ ...event, time: Date.now() }));
    crossings = crossings ? [...latest.reverse(), ...crossings].slice(0, MOST_CROSSINGS) : [];
    publish({ counts, crossings });
  }
}

async function loadTally(now, signal, publish) {
  const { index, filter } = now;
  const region = shapeOf(now) ? regionOf(now.shape, index) : { zones: now.zoneSet };
  const counts = region.zones
    ? await api.countZones(index, filter, region.zones, signal)
    : new Map([[SHAPE, await api.count(index, filter, region, signal)]]);
  const crowded = isLive(now) && [...counts.values()].reduce((sum, count) => sum + count, 0) > MOST_WATCHED;
  if (!isLive(now) || crowded) publish({ counts, crowded });
  else await watchCrossings(api.watch(index, filter, { ...region, select: ["point"] }, signal), publish);
}

export function startZones() {
  feed("zones", {
    question: (now) => zoneSetOf(now) && [zoneSetOf(now).identity, now.index.zones && now.filter],
    load: loadZones,
    version: (now) => versionOf(zoneSetOf(now)),
  });
  const subjectOf = (now) => now.index.hasPoints && (shapeOf(now) ?? zoneSetOf(now)?.identity);
  feed("tally", {
    question: (now) => subjectOf(now) && [subjectOf(now), now.filter, isLive(now)],
    load: loadTally,
    version: (now) => [now.index, zoneSetOf(now) ?? now.index].map(versionOf).join(),
  });
}
