// Distance against rank, on logarithmic scales. Where points fill d dimensions evenly, that is a line of slope 1/d.

import { byId, shape } from "../core/dom.js";
import { formatCompact, formatDistance } from "../core/format.js";
import { state, watch } from "../core/state.js";

const PLOT = { left: 54, right: 312, top: 8, bottom: 104 };
const MOST_DOTS = 90;
const FEWEST_DISTANCES = 5;
const MOST_EXCESS = 1.5; // Chance alone may take an estimate so many times past the true dimension.

/** The maximum-likelihood estimate, from ascending distances above zero. Infinite if they are all alike. */
function growthExponent(distances) {
  const farthest = distances.at(-1);
  return (distances.length - 2) / distances.reduce((sum, distance) => sum + Math.log(farthest / distance), 0);
}

function logScale(low, high, from, to) {
  return (value) => from + (to - from) * (high > low ? Math.log(value / low) / Math.log(high / low) : 0.5);
}

function plot(distances, exponent, index) {
  const [count, nearest, farthest] = [distances.length, distances[0], distances.at(-1)];
  const x = logScale(1, count, PLOT.left, PLOT.right);
  const y = logScale(nearest, farthest, PLOT.bottom, PLOT.top);
  const line = (style, x1, y1, x2, y2) => shape("line", { class: style, x1, y1, x2, y2 });
  const levels = [nearest, Math.sqrt(nearest) * Math.sqrt(farthest), farthest].flatMap((level) => [
    line("rule", PLOT.left, y(level), PLOT.right, y(level)),
    shape("text", { x: PLOT.left - 7, y: y(level) + 3, "text-anchor": "end" }, formatDistance(level, index)),
  ]);
  const decades = Array.from({ length: Math.floor(Math.log10(count / 2)) + 1 }, (_, power) => 10 ** power);
  const ranks = [...decades, count].map((rank) =>
    shape("text", { x: x(rank), y: PLOT.bottom + 17, "text-anchor": "middle" }, formatCompact(rank)),
  );
  const shown = new Set(Array.from({ length: MOST_DOTS + 1 }, (_, at) => Math.round(count ** (at / MOST_DOTS))));
  const dots = [...shown].map((rank) => shape("circle", { cx: x(rank), cy: y(distances[rank - 1]), r: 2.4 }));
  const title = shape("text", { x: PLOT.right, y: PLOT.bottom - 6, "text-anchor": "end" }, "distance by rank");
  const frame = [...levels, ...ranks, title];
  if (!Number.isFinite(exponent)) return [...frame, ...dots];
  const firstRank = Math.max(count * (nearest / farthest) ** exponent, 1);
  const fit = line("fit", x(firstRank), y(farthest * (firstRank / count) ** (1 / exponent)), PLOT.right, PLOT.top);
  return [...frame, fit, ...dots];
}

function show() {
  const { search, index } = state;
  // An approximate stream comes only nearly sorted.
  const distances = Float64Array.from(search?.rows ?? [], (row) => row.distance)
    .filter((distance) => distance > 0)
    .sort();
  // Inner products say nothing about a dimension.
  byId("growth").hidden = distances.length < FEWEST_DISTANCES || index.metric === "dot";
  if (byId("growth").hidden) return;
  const exponent = growthExponent(distances);
  const dimension = index.metric === "cosine" ? 2 * exponent : exponent; // A cosine distance is a squared chord.
  const bounded = Math.min(dimension, index.dimension);
  const decimals = bounded < 10 ? 1 : 0;
  const error = Math.max(bounded / Math.sqrt(distances.length - 3), 10 ** -decimals);
  // Seen from outside, all points are about equally far, which looks like more dimensions than the space has.
  const isCredible = dimension <= MOST_EXCESS * index.dimension;
  const estimate = [bounded, error].map((number) => number.toFixed(decimals)).join(" ± ");
  byId("dimension").textContent = isCredible ? estimate : "unknown";
  byId("chart").replaceChildren(...plot(distances, isCredible ? exponent : Infinity, index));
}

export function startChart() {
  watch(["search"], show);
}
