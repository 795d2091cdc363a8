// Tells what a search found, and at what cost.

import { camera } from "./camera.js";
import { byId, element, say } from "./dom.js";
import { select } from "./editor.js";
import { captionOf, counted, formatCount, formatDistance, formatNumber } from "./format.js";
import { state, update, watch } from "./state.js";

const MOST_LISTED = 200;
const SMALLEST_ANSWER = 20; // pixels across
const list = byId("results");
let listed = null; // the search that the list shows

function headline({ rows, streamed, running, exhausted, report }, index) {
  if (rows.length === 0) return running ? "Searching…" : report ? "Nothing found" : "Stopped";
  const last = formatDistance(rows.at(-1).distance, index);
  const reach = index.metric === "dot" ? `at distances up to ${last}` : `within ${last}`;
  if (running) return `${formatCount(rows.length)} ${reach}`;
  if (!streamed) return `${formatCount(rows.length)} nearest, ${reach}`;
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
  if (!report?.stats) return blocks.length > 0 ? `Opened ${counted(blocks.length, "block")} so far.` : "";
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
  if (search && search !== listed && !search.streamed && !search.repeated) reveal(search);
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

/** Centred on the origin, and `times` as large as the answer needs. */
function boundsAround({ origin, rows }, times) {
  const [u, v] = state.projection.place(origin.point);
  const offsets = rows.map(({ point }) => state.projection.place(point)).map((place) => [place[0] - u, place[1] - v]);
  const reach = times * offsets.reduce((most, offset) => Math.max(most, Math.hypot(...offset)), 0);
  return { left: u - reach, right: u + reach, bottom: v - reach, top: v + reach };
}

export function fitSearch() {
  if (state.search) camera.flyTo(boundsAround(state.search, 1.05));
}

/** A new answer that would hide under its own marker is brought closer. */
function reveal(search) {
  const { left, right } = boundsAround(search, 1);
  if (right > left && (right - left) * camera.scale < SMALLEST_ANSWER) camera.flyTo(boundsAround(search, 2));
}

export function startResults() {
  watch(["search"], show);
  byId("fit-search").addEventListener("click", fitSearch);
}
