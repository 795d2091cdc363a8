// Tells what a search found, and at what cost.

import { byId, element, KeyedList, scrollPanelTo, setText } from "../core/dom.js";
import { captionOf, counted, formatCount, formatDistance, formatNumber, formatPosition } from "../core/format.js";
import { state, touch, update, watch } from "../core/state.js";
import { select } from "../data/points.js";
import { stopStream } from "../data/search.js";
import { fitSearch } from "../picture/framing.js";

const PAGE_ROWS = 200;
const MOST_SHOWN_COORDINATES = 4;
let list = null;
let shownOrigin = null;
let mostListed = PAGE_ROWS;

function headline({ rows, streamed, running, exhausted, report }, index) {
  if (rows.length === 0) return running ? "Searching…" : streamed && !report ? "Stopped" : "Nothing found";
  const last = formatDistance(rows.at(-1).distance, index);
  const reach = index.metric === "dot" ? `at distances up to ${last}` : `within ${last}`;
  if (running) return `${formatCount(rows.length)} ${reach}`;
  if (!streamed) return `${formatCount(rows.length)} nearest, ${reach}`;
  if (exhausted) return `All ${formatCount(rows.length)}, ${reach}`;
  return `${report ? "The first" : "Stopped at"} ${formatCount(rows.length)}, ${reach}`;
}

function originOf({ origin: { id, point } }) {
  if (id !== undefined) return `From point ${id}.`;
  return point.length > MOST_SHOWN_COORDINATES ? "" : `From ${formatPosition(point)}.`;
}

function promiseOf({ kind, bound }) {
  if (kind === "factor") return `At most ${formatNumber(bound)} times too far.`;
  if (kind === "recall") return `About ${formatNumber(100 * bound, 3)}% of the true nearest.`;
  return kind === "exact" ? "Exact." : "Approximate.";
}

/** Only the last line of a stream has the true count of blocks, and a reply has boxes for just some of them. */
function costOf({ report, blocks, live }) {
  if (live) return "Live: it changes as the points do.";
  if (!report) return blocks.length > 0 ? `Opened at least ${counted(blocks.length, "block")}.` : "";
  const { blocks_examined: opened, points_examined: compared } = report.stats;
  const promise = promiseOf(report.guarantee);
  return `Opened ${counted(opened, "block")} and compared ${counted(compared, "point")}. ${promise}`;
}

function makeItem(id) {
  const name = element("span", { class: "name" }, element("span", { class: "caption" }), " ");
  name.append(element("span", { class: "id" }, id));
  const parts = [element("span", { class: "rank" }), name, element("span", { class: "figure" })];
  const button = element("button", { type: "button" }, ...parts);
  const hover = () => update({ hovered: state.search?.rows.find((row) => row.id === id) ?? null });
  button.addEventListener("click", () => select(id));
  for (const event of ["pointerenter", "focus"]) button.addEventListener(event, hover);
  for (const event of ["pointerleave", "blur"]) button.addEventListener(event, () => update({ hovered: null }));
  return element("li", {}, button);
}

function showList({ search, index }) {
  const rows = search?.rows.slice(0, mostListed) ?? [];
  const fill = (item, at) => {
    const [rank, name, distance] = item.firstChild.children;
    const caption = captionOf(rows[at], index);
    setText(rank, `${at + 1}`);
    setText(name.firstChild, caption === rows[at].id ? "" : caption);
    setText(distance, formatDistance(rows[at].distance, index));
  };
  const ids = rows.map(({ id }) => id);
  list.show(ids, fill);
  const unlisted = (search?.rows.length ?? 0) - rows.length;
  byId("more").hidden = unlisted === 0;
  setText(byId("more"), `Show ${formatCount(Math.min(unlisted, mostListed))} more of ${formatCount(unlisted)}`);
}

function show() {
  const { search, origin, index, failures, shape, tool } = state;
  const failure = failures.get("search");
  if (!search) mostListed = PAGE_ROWS;
  byId("answer").hidden = !origin || !index;
  byId("welcome").hidden = Boolean(origin || shape || state.zones) && tool === "search";
  byId("welcome").classList.toggle("brief", Boolean(origin || shape || state.zones));
  byId("answer").ariaBusy = search ? Boolean(search.running) : !failure;
  byId("stop").hidden = !search?.running;
  byId("fit-search").hidden = !search;
  setText(byId("headline"), search ? headline(search, index) : failure ? "No answer" : "Searching…");
  setText(byId("cost"), search ? `${originOf(search)} ${costOf(search)}` : (failure?.message ?? ""));
  showList(state);
  if (origin === shownOrigin || !(search?.rows.length > 0)) return;
  shownOrigin = origin;
  scrollPanelTo("answer");
}

function listMore() {
  mostListed *= 2;
  touch("search");
}

export function startResults() {
  list = new KeyedList(byId("results"), makeItem);
  watch(["search", "origin", "failures", "shape", "zones", "tool", "index"], show);
  byId("fit-search").addEventListener("click", fitSearch);
  byId("stop").addEventListener("click", stopStream);
  byId("more").addEventListener("click", listMore);
}
