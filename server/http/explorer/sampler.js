// Asks the server for as many points as the screen can use: some of the whole index, and more of the part in view.

import * as api from "./api.js";
import { camera, contains } from "./camera.js";
import { say } from "./dom.js";
import { counted, formatCount } from "./format.js";
import { attempt } from "./notices.js";
import { Latest, state, update, watch } from "./state.js";

const PIXELS_A_POINT = 11;
const [FEWEST_POINTS, MOST_POINTS, MOST_COORDINATES] = [25_000, 80_000, 1_200_000];
const SETTLE_MS = 160;
const CLOSER_LOOK = 0.6; // A view with less than this share of the points gets a sample of its own.

const [overviews, details] = [new Latest(), new Latest()];
let settling = 0;

async function take(box, signal) {
  const { index, filter } = state;
  const room = Math.min(Math.max((camera.width * camera.height) / PIXELS_A_POINT, FEWEST_POINTS), MOST_POINTS);
  const most = Math.round(Math.min(room, MOST_COORDINATES / index.dimension));
  const [rows, total] = await Promise.all([
    api.sample(index, filter, box, most, signal),
    api.count(index, filter, box, signal),
  ]);
  signal.throwIfAborted();
  return { rows, total: Math.max(total, rows.length) };
}

async function takeDetail() {
  const [{ projection, overview }, bounds, signal] = [state, camera.bounds(), details.start()];
  const box = overview && projection?.boxOf(bounds);
  const inView = () => overview.rows.filter(({ point }) => contains(bounds, projection.place(point))).length;
  if (box && overview.rows.length < overview.total && inView() < CLOSER_LOOK * overview.rows.length)
    update({ detail: { ...(await take(box, signal)), bounds } });
  else if (state.detail) update({ detail: null });
}

export async function resample() {
  if (!state.index || state.index.polytope || state.index.zones) return;
  update({ overview: await take(null, overviews.start()) });
  await takeDetail();
}

export function forgetDetail() {
  details.abort();
  update({ detail: null });
}

export function forgetSamples() {
  overviews.abort();
  forgetDetail();
  update({ overview: null });
}

function showCounts() {
  const { rows, total } = state.detail ?? state.overview ?? {};
  const all = rows && `${counted(total, state.filter ? "matching point" : "point")}${state.detail ? " in view" : ""}`;
  say("counts", rows?.length < total ? `Sample: ${formatCount(rows.length)} of ${all}` : all);
}

export function startSampler() {
  watch(["overview", "detail"], showCounts);
  watch(["camera"], () => {
    clearTimeout(settling);
    settling = setTimeout(() => attempt(takeDetail), SETTLE_MS);
  });
}
