// What is drawn over the sampled points: zones, the curve, moving points, a search, and the point in hand.

import { byId } from "../core/dom.js";
import { captionOf } from "../core/format.js";
import { state } from "../core/state.js";
import { along, css } from "../core/theme.js";
import { nearestCopy } from "../geometry/bounds.js";
import { camera } from "../geometry/camera.js";
import { rulers } from "./ground.js";
import { Labels } from "./labels.js";
import { Pen, spotOf } from "./pen.js";
import { drawShape, drawZones, labelZones } from "./regions.js";

const MOST_CAPTIONS = 14;
const MOST_SPOKES = 50;
const MOST_TRAILS = 2000;
const CAPTION_GAP = 11;
const RANK_BANDS = 16;
const pen = new Pen(byId("marks"));

/** Joins points by the short way, which may cross the 180th meridian. It is drawn where its last point is. */
function join(points) {
  const places = points.map((point) => state.projection.place(point)).reverse();
  let u = camera.u;
  pen.path(places.map((place) => [camera.x((u = nearestCopy(place[0], u, camera.period))), camera.y(place[1])]));
}

/** Comes first, since it wipes the inside to leave only the outer edge of copies that touch. */
function drawReach({ origin, rows }) {
  const { projection, palette } = state;
  const { context } = pen;
  pen.line(projection.ball(origin.point, rows.at(-1).distance));
  Object.assign(context, { strokeStyle: css(palette.near, 0.8), lineWidth: 2.5 });
  context.stroke();
  context.globalCompositeOperation = "destination-out";
  context.fill();
  context.globalCompositeOperation = "source-over";
  pen.fill(css(palette.far, 0.05));
}

function labelRulers() {
  const [across, up] = rulers();
  for (const { at, label } of across)
    if (camera.x(at) + 6 + pen.widthOf(label, "10px") < camera.width)
      pen.write(label, camera.x(at) + 4, camera.height - 6, state.palette.faint);
  for (const { at, label } of up)
    if (camera.y(at) > 70 && camera.y(at) < camera.height - 60 && pen.widthOf(label, "10px") < camera.width)
      pen.write(label, 6, camera.y(at) - 4, state.palette.faint);
}

function drawCurve(points) {
  for (let at = 1; at < points.length; at++) join([points[at - 1], points[at]]);
  pen.paint(css(state.palette.curve, 0.9), 1);
}

function drawMoving({ rows }) {
  const { palette } = state;
  const hasTrails = rows.length <= MOST_TRAILS;
  if (hasTrails) for (const { trail, point } of rows) if (trail.length > 0) join([...trail, point]);
  pen.paint(css(palette.moving, 0.35), 1.5);
  for (const { point } of rows) pen.dot(spotOf(point), hasTrails ? 2.4 : 1.4);
  pen.fill(css(palette.moving));
}

function drawBlocks(blocks) {
  const { projection, palette } = state;
  for (const block of blocks) pen.rectangle(projection.outline(block), 2);
  pen.paint(css(palette.block, blocks.length > 60 ? 0.45 : 0.85), 1, css(palette.block, 0.07));
}

function drawAnswers({ origin, rows }) {
  const { palette } = state;
  if (rows.length <= MOST_SPOKES) for (const { point } of rows) join([origin.point, point]);
  pen.paint(css(palette.near, 0.5), 1);
  const radius = rows.length <= MOST_SPOKES ? 4 : Math.max(12 / rows.length ** 0.25, 1.2);
  for (let band = RANK_BANDS - 1; band >= 0; band--) {
    const [first, end] = [band, band + 1].map((edge) => Math.ceil((edge * rows.length) / RANK_BANDS));
    for (const { point } of rows.slice(first, end)) pen.dot(spotOf(point), radius);
    const colour = along([palette.near, palette.far], band / (RANK_BANDS - 1));
    pen.paint(css(palette.ground), radius > 2 ? 2 : 0, css(colour));
  }
  pen.dot(spotOf(origin.point), 4);
  pen.paint(css(palette.text), 4, css(palette.ground));
}

/** Each goes away from the centre if it has room. */
function labelAnswers(labels, { origin, rows }) {
  if (rows.length > MOST_SPOKES) return;
  const centre = spotOf(origin.point);
  for (const { point } of [origin, ...rows]) labels.keepClear(spotOf(point));
  const labelOf = (row) => {
    const [x, y] = spotOf(row.point);
    const leftFor = (width) => {
      const [before, after] = [x - CAPTION_GAP - width, x + CAPTION_GAP];
      return before > 0 && (x < centre[0] || after + width > camera.width) ? before : after;
    };
    return { name: captionOf(row, state.index), y, leftFor };
  };
  labels.write(rows.slice(0, MOST_CAPTIONS).map(labelOf), state.palette.text);
}

function drawPointInHand() {
  const { hovered, selected, draft, dragged, palette } = state;
  if (dragged) {
    pen.context.setLineDash([4, 4]);
    join([dragged.row.point, dragged.point]);
    pen.paint(css(palette.text), 1.25);
    pen.context.setLineDash([]);
  }
  for (const { point } of [hovered, selected, draft, dragged].filter(Boolean)) {
    pen.dot(spotOf(point), 9);
    pen.paint(css(palette.text), 1.75);
    pen.dot(spotOf(point), 3);
    pen.fill(css(palette.text));
  }
}

/** `curve` is a list of points, empty while it is off. */
export function drawMarks(curve) {
  const { projection, search, blocks, moving } = state;
  const labels = new Labels(pen);
  pen.begin();
  if (!projection) return;
  if (search?.rows.length) drawReach(search);
  drawZones(pen);
  drawCurve(curve);
  if (moving) drawMoving(moving);
  if (search && blocks) drawBlocks(search.blocks);
  drawShape(pen);
  if (search) drawAnswers(search);
  labelRulers();
  if (search) labelAnswers(labels, search);
  labelZones(labels);
  drawPointInHand();
}
