// Chooses the projection: a map for geo, and otherwise three axes or principal components.

import { byId, offer } from "../core/dom.js";
import { formatNumber } from "../core/format.js";
import { state, update, watch } from "../core/state.js";
import { TURN_DEGREES } from "../geometry/bounds.js";
import { camera } from "../geometry/camera.js";
import { principalComponents } from "../geometry/components.js";
import { LinearProjection, MapProjection } from "../geometry/projections.js";
import { wholeView } from "./framing.js";

const MOST_COMPONENTS = 6;
const WIDEST_VIEW = 1000; // times the view that fits the points
const USUAL_CHOICE = [0, 1, 2];
const basisChoice = byId("view").elements.basis;
const menus = ["across", "up", "colour"].map(byId);
let shown = { wish: null, name: null, directions: [], chosen: USUAL_CHOICE }; // what the projection was made from
let wasEmpty = false;

/** A direction is { name, vector() }. */
function axesOf({ dimension }) {
  return Array.from({ length: dimension }, (_, axis) => ({
    name: dimension <= 3 ? "xyz"[axis] : `Axis ${axis}`,
    vector: () => Array.from({ length: dimension }, (_, other) => Number(other === axis)),
  }));
}

function componentsOf({ dimension }, rows) {
  const points = rows.map(({ point }) => point);
  return principalComponents(points, Math.min(dimension, MOST_COMPONENTS)).map(({ direction, share }, at) => ({
    name: `PC${at + 1} · ${formatNumber(100 * share, 2)}%`,
    vector: () => direction,
  }));
}

function linearProjection({ index, overview, basis, projection }) {
  const wanted = index.dimension < 3 ? "axes" : (basis?.name ?? (index.dimension > 3 ? "components" : "axes"));
  const name = overview?.rows.length >= 2 ? wanted : "axes";
  const kept = projection && name === shown.name && shown.directions;
  const directions = kept || (name === "axes" ? axesOf(index) : componentsOf(index, overview.rows));
  const chosen = new Set(basis?.chosen.filter((at) => directions[at])).size === 3 ? basis.chosen : USUAL_CHOICE;
  Object.assign(shown, { name, directions, chosen });
  basisChoice.value = name;
  menus.forEach((menu, which) => {
    offer(
      menu,
      directions.map((direction, at) => [`${at}`, direction.name]),
    );
    menu.value = chosen[which];
  });
  const vectors = chosen.map((at) => directions[at]?.vector());
  return new LinearProjection(vectors, index);
}

function project() {
  const { geo } = state.index;
  shown = { ...shown, wish: JSON.stringify(state.basis) };
  const projection = geo ? new MapProjection() : linearProjection(state);
  update({ projection, viewport: null, detail: null, moving: null, density: null, hovered: null });
  camera.period = geo ? TURN_DEGREES : 0;
  camera.show(...wholeView());
  camera.leastScale = geo ? 0.5 : camera.scale / WIDEST_VIEW;
}

/** An index gets its view when it opens, and again when its first points come from elsewhere. */
function settle() {
  const { index, overview, zones, projection, selectedId, filter, basis, view } = state;
  byId("view").hidden = !overview || index.dimension < 3;
  if (!(index?.zones ? zones : overview)) return;
  const filled = wasEmpty && overview?.total > 0 && selectedId === null;
  wasEmpty = overview?.total === 0 && !filter;
  if (!projection || filled || JSON.stringify(basis) !== shown.wish) project();
  if (view) camera.view = view;
  update({ view: null });
}

/** A direction that another menu has changes places with this menu's. */
function choose(which) {
  const [{ name, chosen }, wanted] = [shown, Number(menus[which].value)];
  const swapped = chosen.map((had, menu) => (menu === which ? wanted : had === wanted ? chosen[which] : had));
  update({ basis: { name, chosen: swapped } });
}

export function startView() {
  watch(["overview", "zones", "basis", "view"], settle);
  for (const choice of basisChoice)
    choice.addEventListener("change", () => update({ basis: { name: choice.value, chosen: USUAL_CHOICE } }));
  menus.forEach((menu, which) => menu.addEventListener("change", () => choose(which)));
}
