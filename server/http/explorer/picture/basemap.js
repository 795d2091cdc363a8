// Land, coasts and borders under a map. deploy/basemap/make_basemap.py makes the file, and describes its form.

import { touch } from "../core/state.js";
import { css } from "../core/theme.js";
import { boundsOf } from "../geometry/bounds.js";
import { camera } from "../geometry/camera.js";

const [STEPS_A_DEGREE, LAST_GROUP, OTHER_GROUP] = [100, 40, 93];
const [FADING_SCALE, FADED_SCALE] = [500, 2000]; // pixels a degree; closer in, the lines would be far from the truth
const SMALLEST_PIXELS = 1.5;
const RETRY_MS = 5000;
let layers = null;
let loading = false;

/** As latitude and longitude. */
function decode(text) {
  const sums = [];
  let [bits, weight] = [0, 1];
  for (const letter of text) {
    const code = letter.charCodeAt(0);
    bits += weight * (code - (code >= OTHER_GROUP ? OTHER_GROUP : LAST_GROUP));
    weight *= 32;
    if (code >= OTHER_GROUP) continue;
    sums.push((sums.at(-2) ?? 0) + (bits % 2 === 0 ? bits / 2 : -(bits + 1) / 2));
    [bits, weight] = [0, 1];
  }
  const pointAt = (_, at) => [sums[2 * at + 1] / STEPS_A_DEGREE, sums[2 * at] / STEPS_A_DEGREE];
  return Array.from({ length: sums.length / 2 }, pointAt);
}

function linesOf(texts, projection) {
  return texts.map((text) => {
    const places = decode(text).map((point) => projection.place(point));
    return { places: Float64Array.from(places.flat()), bounds: boundsOf(places) };
  });
}

async function load(projection) {
  loading = true;
  try {
    const { land, borders } = await (await fetch(new URL("basemap.json", import.meta.url))).json();
    layers = { land: linesOf(land, projection), borders: linesOf(borders, projection) };
    touch("basemap");
  } catch {
    setTimeout(load, RETRY_MS, projection);
  }
}

/** Leaves out the vertices that would not show. An `open` line breaks where land was cut at the 180th meridian. */
function trace(context, places, turn, open) {
  const seen = (x, y) => (x < 0 ? 1 : x > camera.width ? 2 : 0) | (y < 0 ? 4 : y > camera.height ? 8 : 0);
  const sideAt = (at) => seen(camera.x(places[at] + turn), camera.y(places[at + 1]));
  let [lastX, lastY] = [Infinity, Infinity];
  for (let at = 0; at < places.length; at += 2) {
    const x = camera.x(places[at] + turn);
    const y = camera.y(places[at + 1]);
    const atCut = Math.abs(places[at]) === 180;
    const isInner = at > 0 && at < places.length - 2 && !atCut;
    if (isInner && Math.abs(x - lastX) + Math.abs(y - lastY) < SMALLEST_PIXELS) continue;
    if (isInner && seen(x, y) & seen(lastX, lastY) & sideAt(at + 2)) continue;
    if (at === 0 || (open && atCut && Math.abs(places[at - 2]) === 180)) context.moveTo(x, y);
    else context.lineTo(x, y);
    lastX = x;
    lastY = y;
  }
}

function addLines({ context }, lines, open) {
  for (const { places, bounds } of lines)
    if ((bounds.right - bounds.left + bounds.top - bounds.bottom) * camera.scale > SMALLEST_PIXELS)
      for (const turn of camera.turnsOf(bounds)) trace(context, places, turn, open);
}

export function drawBasemap(pen, { projection, palette }) {
  if (!loading) load(projection);
  const strength = Math.min(Math.log(FADED_SCALE / camera.scale) / Math.log(FADED_SCALE / FADING_SCALE), 1);
  if (!layers || strength <= 0) return;
  addLines(pen, layers.land, false);
  pen.paint(null, 0, css(palette.land, strength), "evenodd");
  addLines(pen, layers.land, true);
  pen.paint(css(palette.coast, strength), 1);
  addLines(pen, layers.borders, true);
  pen.paint(css(palette.coast, 0.8 * strength), 1);
}
