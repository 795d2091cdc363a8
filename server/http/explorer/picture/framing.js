// Points the camera at things: all the points, an answer, or a stream as it spreads.

import { state, update, watch } from "../core/state.js";
import { boundsOf, enlarged, narrowestBounds, nearestCopy } from "../geometry/bounds.js";
import { camera } from "../geometry/camera.js";
import { zoneOutlines } from "./regions.js";

const SMALLEST_ANSWER = 40; // pixels across
const FIRST_STREAMED = 5; // rows, which give a stream its scale
const ROOM_TO_SPREAD = 3; // times a stream's present size
let pursuit = null; // the stream that the camera widens for, until the user steers

function placesOfAll() {
  const { projection, overview, moving } = state;
  if (!overview) return zoneOutlines().flatMap(({ rings, bounds }) => [...rings.flat(), [bounds.left, bounds.top]]);
  const rows = moving?.whole && !moving.bounds ? moving.rows : [...overview.rows, ...overview.outliers];
  return rows.map(({ point }) => projection.place(point));
}

/** The bounds of everything, and the span to show if that is one spot. */
export function wholeView() {
  const [{ world }, places] = [state.projection, placesOfAll()];
  const empty = world ?? { left: -10, right: 10, bottom: -10, top: 10 };
  return [places.length > 0 ? narrowestBounds(places, camera.period) : empty, world ? 10 : 2];
}

export function fitAll() {
  camera.steerings++;
  if (state.projection) camera.flyTo(...wholeView());
}

/** Of the origin and the rows, the short way round. */
function boundsOfAnswer({ origin, rows }) {
  const [centre, ...others] = [origin, ...rows].map(({ point }) => state.projection.place(point));
  return boundsOf([centre, ...others.map(([u, v]) => [nearestCopy(u, centre[0], camera.period), v])]);
}

const pixelsAcross = ({ left, right, bottom, top }) => Math.max(right - left, top - bottom) * camera.scale;

function isOnScreen(place) {
  const [x, y] = camera.toScreen(place);
  return x >= 0 && x <= camera.width && y >= 0 && y <= camera.height;
}

export function fitSearch() {
  if (state.search && state.projection) camera.flyTo(enlarged(boundsOfAnswer(state.search), 1.1));
}

/** A new answer that would hide under its own marker, or is off the screen, is brought into view. */
function reveal(search) {
  const bounds = boundsOfAnswer(search);
  const isTiny = pixelsAcross(bounds) > 0 && pixelsAcross(bounds) < SMALLEST_ANSWER;
  update({ framed: true });
  if (!isTiny && isOnScreen(state.projection.place(search.origin.point))) return;
  camera.flyTo(enlarged(bounds, search.streamed ? 2 * ROOM_TO_SPREAD : 2));
  pursuit = { search, steerings: camera.steerings };
}

function followSearch() {
  const { search, projection, framed } = state;
  if (!search || !projection) return;
  if (!framed && !(search.running && search.rows.length < FIRST_STREAMED)) return reveal(search);
  const pursues = search.running && pursuit?.search === search && pursuit.steerings === camera.steerings;
  if (pursues && !camera.flying && !isOnScreen(projection.place(search.rows.at(-1).point)))
    camera.flyTo(enlarged(boundsOfAnswer(search), ROOM_TO_SPREAD));
}

export function startFraming() {
  watch(["search", "projection", "framed"], followSearch);
}
