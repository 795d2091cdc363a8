// What lies under the points: the land, the density of a grid of counts, and the rulers' lines.

import { byId } from "../core/dom.js";
import { state } from "../core/state.js";
import { along, css } from "../core/theme.js";
import { camera } from "../geometry/camera.js";
import { drawBasemap } from "./basemap.js";
import { Pen } from "./pen.js";

const RULER_GAP = 76;
const HEAT_BANDS = 16;
const pen = new Pen(byId("ground"));

export const rulers = () => state.projection.rulers(camera.bounds(), RULER_GAP / camera.scale);
export const largestIn = (counts) => Math.max(...counts.map((row) => Math.max(...row)));

/** Shades go by the logarithm of the count. */
function drawDensity({ box: { low, high }, counts }) {
  const { projection, palette, index } = state;
  const sides = [high[0] - low[0], high[1] - low[1] + (index.geo && high[1] < low[1] ? 360 : 0)];
  const corner = (row, column) => [
    low[0] + (sides[0] * row) / counts.length,
    low[1] + (sides[1] * column) / counts[0].length,
  ];
  const bands = Array.from({ length: HEAT_BANDS }, () => []);
  const perBand = Math.log(largestIn(counts) + 1) / HEAT_BANDS;
  counts.forEach((cells, row) =>
    cells.forEach((count, column) => count > 0 && bands[Math.floor(Math.log(count) / perBand)].push([row, column])),
  );
  bands.forEach((cells, band) => {
    for (const [row, column] of cells)
      pen.rectangle(projection.outline({ low: corner(row, column), high: corner(row + 1, column + 1) }), -0.4);
    pen.fill(css(along(palette.heat, band / (HEAT_BANDS - 1)), 0.85));
  });
}

export function drawGround() {
  const { projection, palette, density } = state;
  pen.begin();
  if (!projection) return;
  if (projection.world) drawBasemap(pen, state);
  const [across, up] = rulers();
  for (const { at } of across) pen.context.rect(Math.round(camera.x(at)), 0, 1, camera.height);
  for (const { at } of up) pen.context.rect(0, Math.round(camera.y(at)), camera.width, 1);
  pen.fill(css(palette.grid, 0.08));
  if (density) drawDensity(density);
}
