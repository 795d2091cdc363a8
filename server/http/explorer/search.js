// Runs searches: the k nearest at once, or a stream that is read slowly enough to watch.

import * as api from "./api.js";
import { byId, onSubmit } from "./dom.js";
import { attempt } from "./notices.js";
import { Latest, state, touch, update } from "./state.js";

const [MOST_STREAMED, MOST_COORDINATES] = [20_000, 600_000];
const [FIRST_ROWS_A_SECOND, DOUBLING_SECONDS] = [12, 1.1];
const LONGEST_FRAME_SECONDS = 0.1; // A hidden tab gets no frames, and its stream just waits.

const form = byId("search");
const searches = new Latest();
let asked = null; // the origin of the newest search, even before its answer
const streams = () => form.elements.mode.value === "stream";
const holds = ({ low, high }, point) => point.every((x, axis) => x >= low[axis] && x <= high[axis]);
const nextFrame = () => new Promise(requestAnimationFrame);

async function findNearest(origin, signal, repeated) {
  const { index, filter } = state;
  const k = byId("k").validity.valid ? byId("k").valueAsNumber : Number(byId("k").defaultValue);
  const { results, blocks = [], ...report } = await api.nearest(index, filter, origin, k, signal);
  update({ search: { origin, rows: results, blocks, report, repeated } });
}

async function follow(search, signal) {
  const { index, filter } = state;
  const most = Math.min(MOST_STREAMED, Math.floor(MOST_COORDINATES / index.dimension));
  const ahead = []; // Blocks come early, in the order opened. Each waits for a row of its own, or of a later one.
  let [due, then] = [1, performance.now()];
  for await (const line of api.stream(index, filter, search.origin, most, signal)) {
    while (search.rows.length >= due) {
      const now = await nextFrame();
      const seconds = Math.min(Math.max(now - then, 0) / 1000, LONGEST_FRAME_SECONDS);
      due += seconds * (FIRST_ROWS_A_SECOND + (due * Math.LN2) / DOUBLING_SECONDS);
      then = now;
      signal.throwIfAborted();
    }
    signal.throwIfAborted();
    if (line.end) Object.assign(search, { report: line, exhausted: line.count < most });
    else if (line.blocks) ahead.push(...line.blocks);
    else search.rows.push(line);
    const reached = line.point ? ahead.findIndex((block) => holds(block, line.point)) + 1 : line.end ? ahead.length : 0;
    search.blocks.push(...ahead.splice(0, reached));
    touch("search");
  }
}

async function stream(origin, signal) {
  const search = { origin, rows: [], blocks: [], report: null, streamed: true, running: true };
  update({ search });
  try {
    await follow(search, signal);
  } finally {
    search.running = false;
    touch("search");
  }
}

/** `origin` has a point, and an id if it is a stored one. That may have moved since, or gone. */
async function run(origin, repeated) {
  const signal = searches.start();
  const current = origin.id === undefined ? origin : await api.getPoint(state.index, origin.id, signal);
  if (current) await (streams() ? stream : findNearest)(current, signal, repeated);
  else clearSearch();
}

export function searchFrom(origin, repeated = false) {
  asked = origin;
  return attempt(() => run(origin, repeated));
}

/** Brings an answer up to date. A stream reads one snapshot, so it starts again only if the question has changed. */
export async function repeatSearch({ changed = false } = {}) {
  if (asked && (changed || !streams())) await searchFrom(asked, true);
}

export function stopSearch() {
  searches.abort();
}

export function clearSearch() {
  stopSearch();
  asked = null;
  update({ search: null });
}

export function startSearch() {
  const again = () => {
    byId("k").disabled = streams();
    repeatSearch({ changed: true });
  };
  form.addEventListener("change", again);
  onSubmit("search", again);
  byId("stop").addEventListener("click", stopSearch);
}
