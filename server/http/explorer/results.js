// Tells what a search found, and at what cost.

import { boundsOf, camera } from "./camera.js";
import { byId, element, say } from "./dom.js";
import { select } from "./editor.js";
import { captionOf, counted, formatCount, formatDistance, formatNumber } from "./format.js";
import { state, update, watch } from "./state.js";

const MOST_LISTED = 200;
const list = byId("results");
let listed = null; // the search that the list shows

function headline({ rows, streamed, running, exhausted, report }, index) {
  if (rows.length === 0) return running ? "Searching…" : "Nothing found";
  const reach = `within ${formatDistance(rows.at(-1).distance, index)}`;
  if (!streamed || running) return `${formatCount(rows.length)} nearest, ${reach}`;
  if (exhausted) return `All ${formatCount(rows.length)}, ${reach}`;
  return `${report ? "The first" : "Stopped at"} ${formatCount(rows.length)}, ${reach}`;
}

function originOf({ origin }, index) {
  if (origin.id !== undefined) return `From point ${origin.id}.`;
  return `From ${origin.point.map((x) => (index.geo ? x : formatNumber(x, 6))).join(", ")}.`;
}

function promiseOf({ kind, bound }) {
  if (kind === "factor") return `At most ${formatNumber(bound)} times too far.`;
  if (kind === "recall") return `About ${formatNumber(100 * bound, 3)}% of the true nearest.`;
  return kind === "exact" ? "Exact." : "Approximate.";
}

function costOf({ report, blocks }) {
  const opened = blocks.length > 0 ? ` in ${counted(blocks.length, "block")}` : "";
  if (!report?.stats) return blocks.length > 0 ? `The server has opened ${counted(blocks.length, "block")}.` : "";
  const promise = promiseOf(report.guarantee ?? { kind: "exact" });
  return `Compared ${counted(report.stats.points_examined, "point")}${opened}. ${promise}`;
}

function itemFor(row, rank) {
  const caption = captionOf(row, state.index);
  const button = element(
    "button",
    { type: "button" },
    element("span", { class: "rank" }, `${rank + 1}`),
    element("span", { class: "caption" }, caption === row.id ? "" : caption),
    element("span", { class: "id" }, row.id),
    element("span", { class: "distance" }, formatDistance(row.distance, state.index)),
  );
  button.addEventListener("click", () => select(row.id));
  for (const name of ["pointerenter", "focus"]) button.addEventListener(name, () => update({ hovered: row }));
  for (const name of ["pointerleave", "blur"]) button.addEventListener(name, () => update({ hovered: null }));
  return element("li", {}, button);
}

function show() {
  const { search, index } = state;
  byId("answer").hidden = !search;
  byId("welcome").hidden = Boolean(search);
  if (search !== listed) list.replaceChildren();
  listed = search;
  if (!search) return;
  byId("answer").ariaBusy = Boolean(search.running);
  byId("stop").hidden = !search.running;
  byId("headline").textContent = headline(search, index);
  byId("cost").textContent = `${originOf(search, index)} ${costOf(search)}`;
  const first = list.children.length;
  list.append(...search.rows.slice(first, MOST_LISTED).map((row, at) => itemFor(row, first + at)));
  const unlisted = search.rows.length - MOST_LISTED;
  say("unlisted", unlisted > 0 ? `and ${formatCount(unlisted)} more` : null);
}

export function fitSearch() {
  const { search, projection } = state;
  if (!search?.rows.length) return;
  const places = [search.origin, ...search.rows].map(({ point }) => projection.place(point));
  const [u, v] = places[0];
  camera.flyTo(boundsOf([...places, ...places.map((place) => [2 * u - place[0], 2 * v - place[1]])]));
}

export function startResults() {
  watch(["search"], show);
  byId("fit-search").addEventListener("click", fitSearch);
}
