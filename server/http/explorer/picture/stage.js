// The three canvases, kept up with the state, and the buttons that move the camera.

import { byId } from "../core/dom.js";
import { state, update, watch } from "../core/state.js";
import { camera } from "../geometry/camera.js";
import { thinned } from "../geometry/components.js";
import { inMortonOrder } from "../geometry/morton.js";
import { Cloud } from "./cloud.js";
import { fitAll } from "./framing.js";
import { ZOOM_STEP } from "./gestures.js";
import { drawGround } from "./ground.js";
import { drawMarks } from "./marks.js";

const MOST_CURVE_POINTS = 2500;
const FINEST_PIXEL_RATIO = 2;
const SETTLE_MS = 160;
const [FRAME_MS, MOVING_POINTS_A_MS] = [30, 25];

export const cloud = new Cloud(byId("cloud"));
let curve = [];
let settling = 0;
let nextRedraw = 0;

function traceCurve() {
  const { index, overview, detail } = state;
  const rows = state.curve && overview && index.kind === "morton" ? (detail ?? overview).rows : [];
  const points = thinned(rows, MOST_CURVE_POINTS).map(({ point }) => point);
  curve = inMortonOrder(points, index);
}

/** The samples step back behind whatever says more. */
function fadeCloud() {
  const { moving, density } = state;
  byId("cloud").className = density ? "faint" : curve.length > 0 || (moving && !moving.whole) ? "faded" : "";
}

function resize() {
  const { clientWidth, clientHeight } = byId("surface");
  camera.resize(Math.max(clientWidth, 1), Math.max(clientHeight, 1));
}

/** Sizing a canvas blanks it, so that waits until it is about to be drawn. */
function sizeCanvases() {
  const ratio = Math.min(devicePixelRatio, FINEST_PIXEL_RATIO);
  const [width, height] = [camera.width, camera.height].map((side) => Math.ceil(side * ratio));
  for (const canvas of document.querySelectorAll("canvas"))
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
}

function redrawMarks() {
  clearTimeout(nextRedraw);
  nextRedraw = 0;
  drawMarks(curve);
}

/** Changes from the server are drawn less often as the moving points grow many, which leaves time for the user's. */
function redrawMarksSoon() {
  const wait = (state.moving?.rows.length ?? 0) / MOVING_POINTS_A_MS;
  if (wait < FRAME_MS) redrawMarks();
  else nextRedraw ||= setTimeout(redrawMarks, wait);
}

function awaitRest() {
  clearTimeout(settling);
  settling = setTimeout(() => state.projection && update({ viewport: camera.bounds() }), SETTLE_MS);
}

export function startStage() {
  const samples = ["projection", "overview", "detail"];
  const looks = ["projection", "camera", "palette"];
  const marks = ["curve", "blocks", "zones", "shape", "sketch", "hovered", "selected", "draft", "dragged"];
  watch(["camera"], sizeCanvases);
  watch(["camera"], awaitRest);
  watch([...looks, "basemap", "density"], drawGround);
  watch([...samples, ...looks, "moving"], () => cloud.show(state));
  watch([...samples, "curve"], traceCurve);
  watch([...samples, "curve", "moving", "density"], fadeCloud);
  watch(["moving", "search", "tally"], redrawMarksSoon);
  watch([...samples, ...looks, ...marks], redrawMarks);

  byId("zoom-in").addEventListener("click", () => camera.zoom(ZOOM_STEP));
  byId("zoom-out").addEventListener("click", () => camera.zoom(1 / ZOOM_STEP));
  byId("fit").addEventListener("click", fitAll);
  resize();
  new ResizeObserver(resize).observe(byId("surface"));
}
