// Runs searches: the k nearest, which Live keeps up to date, or a stream that is read slowly enough to watch.

import * as api from "../core/api.js";
import { feed, versionOf } from "../core/feed.js";
import { state, touch, update } from "../core/state.js";
import { isLive, replay } from "./live.js";

const [MOST_STREAMED, MOST_COORDINATES] = [20_000, 600_000];
const [FIRST_ROWS_A_SECOND, DOUBLING_SECONDS] = [12, 1.1];
const LONGEST_FRAME_SECONDS = 0.1; // A hidden tab gets no frames, and its stream just waits.
const MOST_WATCHED = 1000; // the server's limit on a watch's k

const holds = ({ low, high }, point) => point.every((x, axis) => x >= low[axis] && x <= high[axis]);
const nextFrame = () => new Promise(requestAnimationFrame);
const watches = (now) => now.mode === "nearest" && isLive(now) && now.k <= MOST_WATCHED;

/** The origin with its present position. */
async function locate({ index, origin }, signal) {
  const found = origin.id === undefined ? origin : await api.getPoint(index, origin.id, signal);
  if (!found) throw api.invalid(`There is no point ${origin.id}.`);
  return found;
}

async function findNearest(now, signal, publish) {
  const origin = await locate(now, signal);
  const { results, blocks = [], ...report } = await api.nearest(now.index, now.filter, origin, now.k, signal);
  publish({ origin, rows: results, blocks, report });
}

async function watchNearest(now, signal, publish) {
  const { index, filter, k } = now;
  const idOf = index.ids === "int" ? BigInt : String;
  const byDistance = (a, b) => a.distance - b.distance || (idOf(a.id) < idOf(b.id) ? -1 : 1);
  const query = { ...api.around(now.origin, k), select: ["point", "fields"], moves: true };
  const members = new Map();
  for await (const part of api.watch(index, filter, query, signal)) {
    replay(members, part);
    publish({
      origin: await locate(now, signal),
      rows: [...members.values()].sort(byDistance),
      blocks: [],
      live: true,
    });
  }
}

/** Adds the lines of a stream to `search`, ever faster, until that is no longer `running`. */
async function spread(search, lines, most, show) {
  const ahead = []; // Blocks come early, in the order opened. Each waits for a row of its own, or of a later one.
  let [due, then] = [1, performance.now()];
  for await (const line of lines) {
    while (search.running && search.rows.length >= due) {
      const now = await nextFrame();
      const seconds = Math.min(Math.max(now - then, 0) / 1000, LONGEST_FRAME_SECONDS);
      due += seconds * (FIRST_ROWS_A_SECOND + (due * Math.LN2) / DOUBLING_SECONDS);
      then = now;
    }
    if (!search.running) return;
    if (line.end) Object.assign(search, { report: line, exhausted: line.count < most });
    else if (line.blocks) ahead.push(...line.blocks);
    else search.rows.push(line);
    const reached = line.point ? ahead.findIndex((block) => holds(block, line.point)) + 1 : line.end ? ahead.length : 0;
    search.blocks.push(...ahead.splice(0, reached));
    show();
  }
}

async function stream(now, signal, publish) {
  const most = Math.min(MOST_STREAMED, Math.floor(MOST_COORDINATES / now.index.dimension));
  const search = { origin: await locate(now, signal), rows: [], blocks: [], streamed: true, running: true };
  publish(search);
  try {
    await spread(search, api.stream(now.index, now.filter, search.origin, most, signal), most, () => publish(search));
  } finally {
    search.running = false;
    touch("search");
  }
}

/** `origin` is { point }, { id }, or null for no search. */
export const searchFrom = (origin) => update({ origin, framed: false });

export function stopStream() {
  if (state.search) state.search.running = false;
  touch("search");
}

export function startSearch() {
  feed("search", {
    question: (now) =>
      now.index.hasPoints && now.origin && [now.origin, now.filter, now.mode === "stream" || now.k, watches(now)],
    load: (now, ...rest) => (now.mode === "stream" ? stream : watches(now) ? watchNearest : findNearest)(now, ...rest),
    // A stream reads one snapshot, so it starts again only if the question changes.
    version: ({ mode, index }) => mode === "stream" || versionOf(index),
  });
}
