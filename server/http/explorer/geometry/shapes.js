// The shapes that the user draws, and the regions of the API. A shape is { centre, radius }, or { ring } with points in
// the index's order. On a map the ring's longitudes run on past 180, so that each edge goes the way it was drawn.

import { boundsOf, TURN_DEGREES } from "./bounds.js";
import { EARTH_RADIUS, haversine, RADIAN } from "./projections.js";

const MOST_TURNS = 8;
const LONGEST_EDGE_DEGREES = 90; // The server refuses an edge of over 180.

export const takesShapes = (index) => index.hasPoints && (index.geo || (index.dimension === 2 && Boolean(index.power)));

/** Whether the zones of `set` can hold the points of `index`. */
export function suits(set, index) {
  return Boolean(set.zones) && ["metric", "dimension", "p"].every((key) => set[key] === index[key]);
}

export function distanceBetween(a, b, { geo, power }) {
  const gaps = a.map((x, axis) => Math.abs(x - b[axis]));
  if (geo) {
    const share = haversine(gaps[0]) + Math.cos(a[0] * RADIAN) * Math.cos(b[0] * RADIAN) * haversine(gaps[1]);
    return 2 * EARTH_RADIUS * Math.asin(Math.sqrt(Math.min(share, 1)));
  }
  const longest = Math.max(...gaps);
  if (longest === 0 || power === Infinity) return longest;
  return longest * gaps.reduce((sum, gap) => sum + (gap / longest) ** power, 0) ** (1 / power);
}

const closed = (ring) => [...ring, ring[0]];
const edgesOf = (ring) => ring.map((from, at) => [from, ring[(at + 1) % ring.length]]);
const between = (from, to, share) => from.map((x, axis) => x + (to[axis] - x) * share);

function withShortEdges(ring) {
  return edgesOf(ring).flatMap(([from, to]) => {
    const steps = Math.ceil(Math.abs(to[0] - from[0]) / LONGEST_EDGE_DEGREES) || 1;
    return Array.from({ length: steps }, (_, step) => between(from, to, step / steps));
  });
}

/** Sutherland and Hodgman's clipping, to the west of 180° if `side` is 1 and to the east of −180° if it is −1. */
function clipped(ring, side) {
  const inside = ([lon]) => side * lon <= 180;
  return edgesOf(ring).flatMap(([from, to]) => {
    const kept = inside(from) ? [from] : [];
    if (inside(from) === inside(to)) return kept;
    return [...kept, [side * 180, between(from, to, (side * 180 - from[0]) / (to[0] - from[0]))[1]]];
  });
}

/** The parts of a ring of GeoJSON positions in each turn of the globe. */
function cutAtMeridian(ring) {
  const { left, right } = boundsOf(ring);
  const first = Math.round(left / TURN_DEGREES);
  const count = Math.round(right / TURN_DEGREES) - first + 1;
  const inTurn = (turn) => withShortEdges(ring.map(([lon, lat]) => [lon - turn * TURN_DEGREES, lat]));
  const parts = Array.from({ length: count }, (_, at) => clipped(clipped(inTurn(first + at), 1), -1));
  return parts.filter((part) => part.length >= 3);
}

/** A shape from an address may be anywhere. */
export function fits({ ring, centre }, index) {
  const isOnMap = ([lat, lon]) => Math.abs(lat) <= 90 && Math.abs(lon) <= MOST_TURNS * TURN_DEGREES;
  return takesShapes(index) && (!index.geo || (ring ?? [centre]).every(isOnMap));
}

export function regionOf(shape, { geo }) {
  if (!shape.ring) return shape;
  const positions = shape.ring.map((point) => (geo ? point.toReversed() : point));
  const rings = geo ? cutAtMeridian(positions) : [positions];
  return { polygon: { type: "MultiPolygon", coordinates: rings.map((ring) => [closed(ring)]) } };
}

function ringsIn(geometry) {
  if (geometry.geometries) return geometry.geometries.flatMap(ringsIn);
  return geometry.type === "MultiPolygon" ? geometry.coordinates.flat() : geometry.coordinates;
}

/** The rings of places that outline a region, under the even-odd rule. An infinite region has none. */
export function outlineOf({ centre, radius, low, high, polygon }, projection) {
  if (polygon) {
    const pointOf = ([x, y]) => (projection.world ? [y, x] : [x, y]);
    return ringsIn(polygon).map((ring) => projection.line(ring.map(pointOf)));
  }
  if (centre) return radius === null ? [] : [projection.ball(centre, radius)];
  if ([...low, ...high].includes(null)) return [];
  const { left, right, bottom, top } = projection.outline({ low, high });
  return [closed([left, right, right, left].map((u, corner) => [u, corner < 2 ? bottom : top]))];
}
