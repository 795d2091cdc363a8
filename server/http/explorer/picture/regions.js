// Draws the zones, and the shape that the user has drawn or is drawing.

import { captionOf, formatCount } from "../core/format.js";
import { state } from "../core/state.js";
import { css } from "../core/theme.js";
import { shapeOf, zoneSetOf } from "../data/zones.js";
import { boundsOf } from "../geometry/bounds.js";
import { camera } from "../geometry/camera.js";
import { outlineOf } from "../geometry/shapes.js";
import { spotOf } from "./pen.js";

const MOST_LABELS = 60;
const LEAST_LABELLED_PIXELS = 24;
let outlined = { zones: null, projection: null, outlines: [] };

/** Each zone's { row, rings, bounds }. */
export function zoneOutlines() {
  const { zones, projection } = state;
  const outline = (row) => {
    const rings = outlineOf(row.region, projection).filter((ring) => ring.length > 0);
    return { row, rings, bounds: boundsOf(rings.length > 0 ? rings.flat() : [projection.place(row.point)]) };
  };
  if (zones !== outlined.zones || projection !== outlined.projection)
    outlined = { zones, projection, outlines: zones && projection ? zones.rows.map(outline) : [] };
  return outlined.outlines;
}

export function drawZones(pen) {
  const { zone } = state.palette;
  for (const { rings, bounds } of zoneOutlines()) {
    const pixels = (bounds.right - bounds.left) * camera.scale;
    if (pixels < 4) pen.rectangle(bounds, 2);
    else for (const ring of rings) pen.line(ring, bounds);
    pen.paint(css(zone, 0.9), 1.5, css(zone, 0.1), "evenodd");
  }
}

export function labelZones(labels) {
  const counts = shapeOf(state) ? null : state.tally?.counts;
  const isLarge = ({ bounds }) => (bounds.right - bounds.left) * camera.scale > LEAST_LABELLED_PIXELS;
  const shown = zoneOutlines().filter((zone) => isLarge(zone) && camera.turnsOf(zone.bounds).length > 0);
  const labelOf = ({ row, bounds }) => {
    const [x, y] = camera.toScreen([(bounds.left + bounds.right) / 2, bounds.top]);
    const suffix = counts ? ` · ${formatCount(counts.get(row.id) ?? 0)}` : "";
    return { name: captionOf(row, zoneSetOf(state)), suffix, y: y - 12, leftFor: (width) => x - width / 2 };
  };
  labels.write(shown.slice(0, MOST_LABELS).map(labelOf), state.palette.zone, css(state.palette.ground, 0.9));
}

export function shapeOutline({ centre, radius, ring }) {
  return ring ? state.projection.line([...ring, ring[0]]) : state.projection.ball(centre, radius);
}

export function drawShape(pen) {
  const { sketch, palette } = state;
  const shape = sketch ?? shapeOf(state);
  if (!shape) return;
  pen.line(shapeOutline(sketch?.ring && sketch.next ? { ring: [...sketch.ring, sketch.next] } : shape));
  pen.context.setLineDash(sketch ? [5, 4] : []);
  pen.paint(css(palette.text, 0.9), 1.5, css(palette.text, 0.07), "evenodd");
  pen.context.setLineDash([]);
  for (const point of shape.ring ?? [shape.centre]) pen.dot(spotOf(point), 2.5);
  pen.fill(css(palette.text));
}
