// The two canvases, kept up with the state, and the buttons around them.

import { camera } from "./camera.js";
import { Cloud } from "./cloud.js";
import { thinned } from "./components.js";
import { byId } from "./dom.js";
import { ZOOM_STEP } from "./gestures.js";
import { drawMarks } from "./marks.js";
import { inMortonOrder } from "./morton.js";
import { state, update, watch } from "./state.js";
import { fitAll } from "./view.js";

const MOST_CURVE_POINTS = 2500;
const FINEST_PIXEL_RATIO = 2;
const MOST_DOUBLES = 16; // An index of more dimensions stores floats.
const LAYERS = {
  curve: ({ kind }) => kind === "morton",
  blocks: ({ kind, dimension }) => dimension <= MOST_DOUBLES && kind !== "kmeans" && kind !== "forest",
  live: () => true,
};

export const cloud = new Cloud(byId("cloud"));
let curve = [];

function traceCurve() {
  const { index, projection, overview, detail } = state;
  const rows = state.curve && projection && LAYERS.curve(index) ? (detail ?? overview).rows : [];
  const points = thinned(rows, MOST_CURVE_POINTS).map(({ point }) => point);
  curve = inMortonOrder(points, index).map((point) => projection.place(point));
  byId("cloud").classList.toggle("faded", curve.length > 0);
}

function resize() {
  const { clientWidth, clientHeight } = byId("surface");
  camera.resize(Math.max(clientWidth, 1), Math.max(clientHeight, 1));
}

/** Sizing a canvas blanks it, so that waits until it is about to be drawn. */
function sizeCanvases() {
  const ratio = Math.min(devicePixelRatio, FINEST_PIXEL_RATIO);
  const [width, height] = [camera.width, camera.height].map((side) => Math.ceil(side * ratio));
  for (const canvas of [byId("cloud"), byId("marks")])
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
}

export function startStage() {
  const samples = ["projection", "overview", "detail"];
  const picture = [...samples, "camera", "palette"];
  watch(["camera"], sizeCanvases);
  watch(samples, () => cloud.arrange(state));
  watch([...samples, "curve"], traceCurve);
  watch(picture, () => cloud.draw(state.palette));
  watch([...picture, "curve", "blocks", "search", "hovered", "selected", "draft", "dragged"], () => drawMarks(curve));

  for (const [name, offered] of Object.entries(LAYERS)) {
    const box = byId(name);
    box.checked = state[name];
    box.addEventListener("change", () => update({ [name]: box.checked }));
    watch(["index"], () => (box.parentElement.hidden = !state.index || !offered(state.index)));
  }
  byId("zoom-in").addEventListener("click", () => camera.zoom(ZOOM_STEP));
  byId("zoom-out").addEventListener("click", () => camera.zoom(1 / ZOOM_STEP));
  byId("fit").addEventListener("click", fitAll);
  resize();
  new ResizeObserver(resize).observe(byId("surface"));
}
