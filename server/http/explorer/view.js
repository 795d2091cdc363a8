// Chooses the projection: a map for geo, and otherwise three axes or principal components.

import { boundsOf, camera } from "./camera.js";
import { principalComponents } from "./components.js";
import { byId, element } from "./dom.js";
import { formatNumber } from "./format.js";
import { LinearProjection, MapProjection } from "./projections.js";
import { forgetDetail } from "./sampler.js";
import { state, update, watch } from "./state.js";

const MOST_COMPONENTS = 6;
const WIDEST_VIEW = 1000; // times the view that fits the points
const basis = byId("view").elements.basis;
const menus = ["across", "up", "colour"].map(byId);
let directions = []; // { name, vector() }
let chosen = []; // which of them each menu has
let wasEmpty = false;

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

function wholeView() {
  const { projection, overview } = state;
  const span = projection.world ? 10 : 2;
  if (overview.rows.length > 0) return [boundsOf(overview.rows.map(({ point }) => projection.place(point))), span];
  return [projection.world ?? { left: -10, right: 10, bottom: -10, top: 10 }, span];
}

export function fitAll() {
  if (state.projection) camera.flyTo(...wholeView());
}

function project(projection) {
  forgetDetail();
  update({ projection, hovered: null });
  camera.show(...wholeView());
  camera.leastScale = projection.world ? 0.5 : camera.scale / WIDEST_VIEW;
}

function projectChosen() {
  menus.forEach((menu, which) => (menu.value = chosen[which]));
  const vectors = chosen.map((at) => directions[at]?.vector());
  project(new LinearProjection(vectors, state.index));
}

function useBasis() {
  const { index, overview } = state;
  if (overview.rows.length < 2) basis.value = "axes";
  directions = basis.value === "axes" ? axesOf(index) : componentsOf(index, overview.rows);
  for (const menu of menus)
    menu.replaceChildren(...directions.map(({ name }, value) => element("option", { value }, name)));
  chosen = [0, 1, 2];
  projectChosen();
}

/** A direction that another menu has changes places with this menu's. */
function choose(which) {
  const wanted = Number(menus[which].value);
  chosen = chosen.map((had, menu) => (menu === which ? wanted : had === wanted ? chosen[which] : had));
  projectChosen();
}

/** An index gets its view when it opens, and again when its first points come from elsewhere. */
function settle() {
  const { index, overview, projection, selected, filter } = state;
  byId("view").hidden = !overview || index.dimension < 3;
  if (!overview) return;
  const filled = wasEmpty && overview.total > 0 && !selected;
  wasEmpty = overview.total === 0 && !filter;
  if (projection && !filled) return;
  if (index.geo) return project(new MapProjection());
  basis.value = index.dimension > 3 ? "components" : "axes";
  useBasis();
}

export function startView() {
  watch(["overview"], settle);
  for (const choice of basis) choice.addEventListener("change", useBasis);
  menus.forEach((menu, which) => menu.addEventListener("change", () => choose(which)));
}
