// Asks the server for as many points as the screen can use: some of the whole index, and more of the part in view.

import * as api from "../core/api.js";
import { feed, versionOf } from "../core/feed.js";
import { contains, narrowestBounds, TURN_DEGREES } from "../geometry/bounds.js";
import { camera } from "../geometry/camera.js";
import { wrapped } from "../geometry/projections.js";

const PIXELS_A_POINT = 11;
const [FEWEST_POINTS, MOST_POINTS, MOST_COORDINATES] = [25_000, 80_000, 1_200_000];
const CLOSER_LOOK = 0.6; // A view with less than this share of the points gets a sample of its own.
const [OUTLIERS_A_ROUND, MOST_ROUNDS] = [1000, 6];
const CELL_PIXELS = 12;

async function take({ index, filter }, box, signal) {
  const room = Math.min(Math.max((camera.width * camera.height) / PIXELS_A_POINT, FEWEST_POINTS), MOST_POINTS);
  const most = Math.round(Math.min(room, MOST_COORDINATES / index.dimension));
  const [rows, total] = await Promise.all([
    api.sample(index, filter, box, most, signal),
    api.count(index, filter, box, signal),
  ]);
  return { rows, total: Math.max(total, rows.length) };
}

function boxAround(rows, { geo }) {
  if (geo) {
    const places = rows.map(({ point }) => point.toReversed());
    const { left, right, bottom, top } = narrowestBounds(places, TURN_DEGREES);
    return { low: [bottom, left], high: [top, wrapped(right)] };
  }
  const extreme = (pick) =>
    rows[0].point.map((first, axis) => rows.reduce((x, row) => pick(x, row.point[axis]), first));
  return { low: extreme(Math.min), high: extreme(Math.max) };
}

/** Samples what lies outside the box around all that is known, until that is little. So the extremes are drawn too. */
async function findOutliers({ index, filter }, rows, signal) {
  const outliers = new Map();
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const outside = { ...boxAround([...rows, ...outliers.values()], index), outside: true };
    const found = await api.sample(index, filter, outside, OUTLIERS_A_ROUND, signal);
    for (const row of found) outliers.set(row.id, row);
    if (found.length < OUTLIERS_A_ROUND / 4) break;
  }
  return [...outliers.values()];
}

async function loadOverview(now, signal, publish) {
  const { rows, total } = await take(now, null, signal);
  publish({
    rows,
    total,
    outliers: rows.length > 0 && rows.length < total ? await findOutliers(now, rows, signal) : [],
  });
}

async function loadDetail(now, signal, publish) {
  const { projection, overview, viewport: bounds } = now;
  const inView = overview.rows.filter(({ point }) => contains(bounds, projection.place(point), camera.period));
  const isClose = inView.length < CLOSER_LOOK * overview.rows.length;
  publish(isClose ? { ...(await take(now, projection.boxOf(bounds), signal)), bounds } : null);
}

async function loadDensity({ index, filter, projection, viewport }, signal, publish) {
  const box = projection.boxOf(viewport);
  const [across, up] = [camera.width, camera.height].map((side) => Math.ceil(side / CELL_PIXELS));
  const grid = index.geo ? [up, across] : [across, up];
  publish({ box, counts: await api.countGrid(index, filter, box, grid, signal) });
}

const boxInView = ({ projection, viewport }) => projection && viewport && projection.boxOf(viewport);
const isSampled = ({ overview }) => overview && overview.rows.length < overview.total;

/** While Live has every point in view, the samples are hidden behind it, and can wait. */
const version = ({ index, moving, overview }) => (moving?.whole && overview?.total > 0 ? "hidden" : versionOf(index));

export function startSampler() {
  const lingers = true;
  feed("overview", {
    question: ({ index, filter }) => index.hasPoints && [filter],
    load: loadOverview,
    version,
    lingers,
  });
  feed("detail", {
    question: (now) => isSampled(now) && boxInView(now) && [now.filter, boxInView(now)],
    load: loadDetail,
    version,
    lingers,
  });
  feed("density", {
    question: (now) =>
      now.heat && now.index.hasPoints && now.projection?.gridded && now.viewport && [now.filter, boxInView(now)],
    load: loadDensity,
    lingers,
  });
}
