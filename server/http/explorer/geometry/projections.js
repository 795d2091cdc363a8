// Ways to lay points on the plane. Each projection has:
//   place(point)        its [u, v]
//   depth(point)        what its colour shows; null if the plane hides nothing
//   lift(place, like)   the point at that place whose hidden coordinates are those of `like`
//   boxOf(bounds)       the box of space behind part of the plane; null if that is no box
//   outline(box)        the bounds of a box on the plane
//   ball(centre, r)     the ring around a ball; empty if that would say nothing
//   rulers(bounds, gap) grid lines across and up, as { at, label }, at least `gap` apart
//   line(points)        the places along edges that are straight in the coordinates
//   world               the bounds that every place lies in, which repeat to the left and right; null if there are none
//   gridded             whether the plane shows the first two coordinates, which are those that a grid divides

import { decimalsFor, formatNumber } from "../core/format.js";
import { boundsOf, nearestCopy, TURN_DEGREES } from "./bounds.js";
import { dot } from "./components.js";

export const RADIAN = Math.PI / 180;
export const EARTH_RADIUS = 6_371_008.8;
export const LARGEST_COORDINATE = 1e150;
const LAST_LATITUDE = 85; // Mercator has no poles, so whatever lies beyond is drawn on this line.
const EDGE_STEPS = 16;
const ANGLES = Array.from({ length: 241 }, (_, step) => (step / 120) * Math.PI);

export const haversine = (degrees) => Math.sin((degrees * RADIAN) / 2) ** 2;
export const wrapped = (lon) => (Math.abs(lon) <= 180 ? lon : nearestCopy(lon, 0, TURN_DEGREES));
const clamp = (x, limit) => Math.min(Math.max(x, -limit), limit);

/** The first of 1, 2, 5, 10, 20, ... that is at least `least`. */
function roundStep(least) {
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * [1, 2, 5, 10].find((factor) => factor * decade >= least);
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

export class MapProjection {
  depth = null;
  gridded = true;
  world = { left: -180, right: 180, bottom: -180, top: 180 };

  place([lat, lon]) {
    return [lon, Math.asinh(Math.tan(clamp(lat, LAST_LATITUDE) * RADIAN)) / RADIAN];
  }

  lift([u, v]) {
    return [Math.atan(Math.sinh(v * RADIAN)) / RADIAN, wrapped(u)];
  }

  boxOf({ left, right, bottom, top }) {
    const toPole = ([lat, lon]) => [Math.abs(lat) > LAST_LATITUDE ? Math.sign(lat) * 90 : lat, lon];
    const [west, east] = right - left >= TURN_DEGREES ? [-180, 180] : [left, right];
    return { low: toPole(this.lift([west, bottom])), high: toPole(this.lift([east, top])) };
  }

  outline({ low, high }) {
    return boundsOf([this.place(low), this.place([high[0], high[1] + (high[1] < low[1] ? TURN_DEGREES : 0)])]);
  }

  line(points) {
    return points.flatMap((to, at) => {
      const from = points[at - 1] ?? to;
      const steps = Math.min(Math.ceil(4 * Math.abs(to[0] - from[0])), EDGE_STEPS) || 1;
      const between = (share) => this.place(from.map((x, axis) => x + (to[axis] - x) * share));
      return Array.from({ length: steps }, (_, step) => between((step + 1) / steps));
    });
  }

  /** As wide as it is on each parallel, which holds around a pole too. */
  ball([lat, lon], metres) {
    const arc = metres / EARTH_RADIUS / RADIAN;
    const [south, north] = [clamp(lat - arc, 90), clamp(lat + arc, 90)];
    return ANGLES.map((angle) => {
      const parallel = (north + south) / 2 + ((north - south) / 2) * Math.cos(angle);
      const share = (haversine(arc) - haversine(parallel - lat)) / Math.cos(lat * RADIAN) / Math.cos(parallel * RADIAN);
      const halfWidth = share >= 1 ? 180 : (2 * Math.asin(Math.sqrt(Math.max(share, 0)))) / RADIAN;
      return this.place([parallel, lon + (angle < Math.PI ? halfWidth : -halfWidth)]);
    });
  }

  rulers(bounds, least) {
    const step = least > 10 ? ([15, 30, 60].find((degrees) => degrees >= least) ?? 90) : roundStep(least);
    const { low, high } = this.boxOf(bounds);
    const side = (degrees, sides) => (Math.abs(degrees) % 180 < step / 2 ? "" : sides[Number(degrees > 0)]);
    const label = (degrees, sides) => `${Math.abs(degrees).toFixed(decimalsFor(step))}°${side(degrees, sides)}`;
    const latitudes = multiples(step, clamp(low[0], LAST_LATITUDE), clamp(high[0], LAST_LATITUDE));
    return [
      multiples(step, bounds.left, bounds.right).map((u) => ({ at: u, label: label(wrapped(u), "WE") })),
      latitudes.map((lat) => ({ at: this.place([lat, 0])[1], label: label(lat, "SN") })),
    ];
  }
}

/** Looks along all but two directions, which are unit vectors at right angles. On a line the second is all zeros. */
export class LinearProjection {
  world = null;
  #directions;
  #axes;
  #power;

  constructor([across, up, deep], index) {
    this.#directions = [across, up ?? across.map(() => 0)];
    this.depth = deep ? (point) => dot(point, deep) : null;
    const axes = (up ? [across, up] : [across]).map((direction) => direction.indexOf(1));
    this.#axes = axes.includes(-1) ? null : axes;
    this.gridded = this.#axes?.join() === "0,1";
    // Only a round ball casts the same shadow in every direction, and in many dimensions that covers everything.
    this.#power = index.dimension <= 3 && (this.#axes || index.power === 2) ? index.power : null;
  }

  place(point) {
    return [dot(point, this.#directions[0]), dot(point, this.#directions[1])];
  }

  lift(place, like = this.#directions[0].map(() => 0)) {
    const point = Array.from(like);
    if (this.#axes) {
      this.#axes.forEach((axis, which) => (point[axis] = place[which]));
      return point;
    }
    const [[across, up], [u, v]] = [this.#directions, this.place(like)];
    return point.map((x, axis) => x + (place[0] - u) * across[axis] + (place[1] - v) * up[axis]);
  }

  boxOf({ left, right, bottom, top }) {
    if (!this.#axes) return null;
    const corner = (place, far) =>
      this.lift(
        place,
        this.#directions[0].map(() => far),
      );
    return { low: corner([left, bottom], -LARGEST_COORDINATE), high: corner([right, top], LARGEST_COORDINATE) };
  }

  outline({ low, high }) {
    const extreme = (direction, sign) =>
      this.place(low.map((x, axis) => (direction[axis] * sign > 0 ? high[axis] : x)));
    return boundsOf(this.#directions.flatMap((direction) => [extreme(direction, -1), extreme(direction, 1)]));
  }

  line(points) {
    return points.map((point) => this.place(point));
  }

  ball(centre, radius) {
    const [[u, v], power] = [this.place(centre), this.#power];
    if (!power) return [];
    return ANGLES.map((angle) => {
      const [x, y] = [Math.cos(angle), Math.sin(angle)];
      const longer = Math.max(Math.abs(x), Math.abs(y));
      const norm = longer * (1 + (Math.min(Math.abs(x), Math.abs(y)) / longer) ** Math.min(power, 1e6)) ** (1 / power);
      return [u + (radius * x) / norm, v + (radius * y) / norm];
    });
  }

  rulers({ left, right, bottom, top }, least) {
    const step = roundStep(least);
    const digits = (at) => Math.min(Math.max(Math.ceil(Math.log10(Math.abs(at) / step + 1)) + 1, 1), 17);
    const lines = (low, high) => multiples(step, low, high).map((at) => ({ at, label: formatNumber(at, digits(at)) }));
    return [lines(left, right), lines(bottom, top)];
  }
}
