// What is drawn over the points: the grid, the curve, a search with its blocks, and the point in hand.

import { camera } from "./camera.js";
import { byId } from "./dom.js";
import { captionOf } from "./format.js";
import { state } from "./state.js";
import { along, css } from "./theme.js";

const RULER_GAP = 76;
const MOST_CAPTIONS = 14;
const MOST_SPOKES = 50;
const CAPTION_LETTERS = 24;
const CAPTION_GAP = 11;
const RANK_BANDS = 16;
const FAR_OFF = 1e6; // Canvas paths are floats, and go astray much farther out.

const pen = byId("marks").getContext("2d");
const nearby = (x) => Math.min(Math.max(x, -FAR_OFF), FAR_OFF);

function spotOf(point) {
  return camera.toScreen(state.projection.place(point)).map(nearby);
}

function rectangleOf({ left, right, bottom, top }, spare = 0) {
  const [x, y] = camera.toScreen([left, top]).map((side) => nearby(side) - spare);
  const [farX, farY] = camera.toScreen([right, bottom]).map((side) => nearby(side) + spare);
  return [x, y, farX - x, farY - y];
}

/** Adds a line to the path, if `wrapping` with a break wherever the short way crosses the 180th meridian. */
function addLine(places, wrapping = false) {
  const widest = wrapping && state.projection.world ? 180 : Infinity;
  places.forEach((place, at) => {
    const joined = at > 0 && Math.abs(place[0] - places[at - 1][0]) <= widest;
    pen[joined ? "lineTo" : "moveTo"](...camera.toScreen(place).map(nearby));
  });
}

function addCircle([x, y], radius) {
  pen.moveTo(x + radius, y);
  pen.arc(x, y, radius, 0, 2 * Math.PI);
}

/** Ends the path. */
function paint(colour, width, filling = null) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: width, fillStyle: filling });
  if (width > 0) pen.stroke();
  if (filling) pen.fill();
  pen.beginPath();
}

function write(text, x, y, colour) {
  Object.assign(pen, { strokeStyle: css(state.palette.ground, 0.85), lineWidth: 3.5 });
  pen.fillStyle = css(colour);
  pen.strokeText(text, x, y);
  pen.fillText(text, x, y);
}

/** Comes first, since it wipes the inside to leave only the outer edge of its polygons. */
function drawReach({ origin, rows }) {
  const { projection, palette } = state;
  pen.save();
  if (projection.world) {
    pen.rect(...rectangleOf(projection.world));
    pen.clip();
    pen.beginPath();
  }
  for (const polygon of projection.ball(origin.point, rows.at(-1).distance)) addLine(polygon);
  Object.assign(pen, { strokeStyle: css(palette.near, 0.8), lineWidth: 2.5 });
  pen.stroke();
  pen.globalCompositeOperation = "destination-out";
  pen.fill();
  pen.globalCompositeOperation = "source-over";
  paint(null, 0, css(palette.far, 0.05));
  pen.restore();
}

function drawGrid() {
  const { projection, palette } = state;
  const [across, up] = projection.rulers(camera.bounds(), RULER_GAP / camera.scale);
  const [left, top, width, height] = rectangleOf(projection.world ?? camera.bounds());
  for (const { at } of across) pen.rect(Math.round(camera.x(at)), top, 1, height);
  for (const { at } of up) pen.rect(left, Math.round(camera.y(at)), width, 1);
  paint(null, 0, css(palette.grid, 0.09));
  pen.font = "10px system-ui, sans-serif";
  for (const { at, label } of across)
    if (camera.x(at) + 6 + pen.measureText(label).width < camera.width)
      write(label, camera.x(at) + 4, camera.height - 6, palette.faint);
  for (const { at, label } of up)
    if (camera.y(at) > 70 && camera.y(at) < camera.height - 60) write(label, 6, camera.y(at) - 4, palette.faint);
}

function drawBlocks(blocks) {
  const { projection, palette } = state;
  for (const block of blocks) pen.rect(...rectangleOf(projection.outline(block), 2));
  paint(css(palette.block, blocks.length > 60 ? 0.45 : 0.85), 1, css(palette.block, 0.07));
}

function drawAnswers({ origin, rows }) {
  const { palette, projection } = state;
  const centre = spotOf(origin.point);
  if (rows.length <= MOST_SPOKES) {
    const from = projection.place(origin.point);
    for (const { point } of rows) addLine([from, projection.place(point)], true);
    paint(css(palette.near, 0.5), 1);
  }
  const radius = rows.length <= MOST_SPOKES ? 4 : Math.max(12 / rows.length ** 0.25, 1.2);
  for (let band = RANK_BANDS - 1; band >= 0; band--) {
    const [first, end] = [band, band + 1].map((edge) => Math.ceil((edge * rows.length) / RANK_BANDS));
    for (const { point } of rows.slice(first, end)) addDot(spotOf(point), radius);
    const colour = along([palette.near, palette.far], band / (RANK_BANDS - 1));
    paint(css(palette.ground), radius > 2 ? 2 : 0, css(colour));
  }
  addCircle(centre, 4);
  paint(css(palette.text), 4, css(palette.ground));
  drawCaptions(rows, centre);
}

/** Squares are much cheaper than circles, and look the same when small. */
function addDot([x, y], radius) {
  if (radius > 1.6) addCircle([x, y], radius);
  else pen.rect(x - radius * 0.85, y - radius * 0.85, radius * 1.7, radius * 1.7);
}

/** Each goes away from the centre if it has room, and is left out if it would cover another, or a dot. */
function drawCaptions(rows, centre) {
  if (rows.length > MOST_SPOKES) return;
  const { index, palette } = state;
  const spots = rows.map(({ point }) => spotOf(point));
  const taken = [centre, ...spots].map(([x, y]) => ({ left: x - 3, right: x + 3, y, half: 3 }));
  pen.font = "500 12px system-ui, sans-serif";
  rows.slice(0, MOST_CAPTIONS).forEach((row, rank) => {
    const [[x, y], whole] = [spots[rank], captionOf(row, index)];
    const text = whole.length > CAPTION_LETTERS ? `${whole.slice(0, CAPTION_LETTERS - 1)}…` : whole;
    const { width } = pen.measureText(text);
    const [before, after] = [x - CAPTION_GAP - width, x + CAPTION_GAP];
    const left = before > 0 && (x < centre[0] || after + width > camera.width) ? before : after;
    const clashes = (box) => box.left < left + width && box.right > left && Math.abs(box.y - y) < box.half + 7;
    if (taken.some(clashes)) return;
    taken.push({ left, right: left + width, y, half: 7 });
    write(text, left, y + 4, palette.text);
  });
}

function drawPointInHand() {
  const { hovered, selected, draft, dragged, palette, projection } = state;
  if (dragged) {
    pen.setLineDash([4, 4]);
    addLine([dragged.row.point, dragged.point].map((point) => projection.place(point)));
    paint(css(palette.text), 1.25);
    pen.setLineDash([]);
  }
  for (const point of [hovered?.point, selected?.point, draft, dragged?.point].filter(Boolean)) {
    addCircle(spotOf(point), 9);
    paint(css(palette.text), 1.75);
    addCircle(spotOf(point), 3);
    paint(null, 0, css(palette.text));
  }
}

/** `curve` is a list of places, empty while it is off. */
export function drawMarks(curve) {
  const { projection, search, palette, blocks } = state;
  const ratio = pen.canvas.width / camera.width;
  pen.reset();
  if (!projection) return;
  pen.scale(ratio, ratio);
  pen.lineJoin = "round";
  if (search?.rows.length) drawReach(search);
  drawGrid();
  addLine(curve, true);
  paint(css(palette.curve, 0.9), 1);
  if (search && blocks) drawBlocks(search.blocks);
  if (search) drawAnswers(search);
  drawPointInHand();
}
