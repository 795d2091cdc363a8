// All that the page knows, in three parts:
//   wishes     what the user asks for. The address holds these, and nothing is fetched but to meet them.
//   findings   what the server said of the open index. Only feeds write these; see feed.js.
//   the rest   the connection, and what is in hand.
// Whatever belongs to an index goes in one step when another opens, so no part ever speaks of a different one.

export const DEFAULT_K = 10;
export const MOST_K = 5000;

/** The wishes that mean nothing on another index. */
export const firstWishes = () => ({
  filter: "",
  origin: null, // { point } or { id }
  zoneSet: "", // the name of the zones that are drawn over the points
  shape: null, // { centre, radius } or { ring }
  basis: null, // { name: "axes" or "components", chosen: [across, up, colour] }; null for the usual one
  view: null, // { u, v, span }: where the camera is to go, once there is a projection
});

export const firstFindings = () => ({
  overview: null, // { rows, outliers, total }: a sample of every match
  detail: null, // { rows, total, bounds }: a closer one of the part on screen
  density: null, // { box, counts }
  moving: null, // { rows, whole, bounds }: the points that Live follows, and whether those are all in `bounds`
  search: null, // { origin, rows, blocks, report, streamed, running, exhausted, live }
  zones: null, // { rows, total }
  tally: null, // { counts, crossings, crowded }: the matches in the shape, or in each zone
  selected: null, // the stored point that has `selectedId`
  named: null, // the hovered point, with its fields
});

export const emptyHands = () => ({
  projection: null,
  viewport: null, // the camera's bounds, once it rests
  selectedId: null,
  draft: null, // { point }: a point about to be added
  dragged: null, // { row, point }
  sketch: null, // a shape that is being drawn
  hovered: null,
  framed: false, // The camera has been put where it shows the search.
});

export const state = {
  name: "", // of the index; empty for whichever is first
  mode: "nearest", // or "stream"
  k: DEFAULT_K,
  curve: false,
  blocks: true,
  heat: false,
  live: false,
  ...firstWishes(),
  ...firstFindings(),
  ...emptyHands(),

  connection: "connecting", // or "ready", "lost", "locked" (it wants a token) or "refused" (it wants another)
  connections: 0, // how often it has become ready
  heardAt: null, // when the server last gave its list
  visible: true,
  indexes: [],
  index: null, // the entry of that list that has `name`
  readOnly: false,
  busy: new Set(), // the feeds that have no answer yet to their present question
  failures: new Map(), // the feeds whose answer is out of date, each with the error
  writing: false,
  tool: "search",
  palette: null,
};

const watchers = [];
const reactions = [];
const changed = new Set();
let reactionsDue = false;

function notify() {
  const due = watchers.filter(({ names }) => names.some((name) => changed.has(name)));
  changed.clear();
  for (const { show } of due) show();
}

function runReactions() {
  reactionsDue = false;
  for (const react of reactions) react();
}

/** Says that these parts have changed in place. "camera" counts as one. */
export function touch(...names) {
  if (names.length === 0) return;
  if (changed.size === 0) requestAnimationFrame(notify);
  if (!reactionsDue) queueMicrotask(runReactions);
  reactionsDue = true;
  for (const name of names) changed.add(name);
}

export function update(parts) {
  const names = Object.keys(parts).filter((name) => state[name] !== parts[name]);
  Object.assign(state, parts);
  touch(...names);
}

/** For views, which are told at the next frame. */
export function watch(names, show) {
  watchers.push({ names, show });
}

/** For what must follow any change before the next reply or input is handled, and in a hidden tab too. */
export function afterChanges(react) {
  reactions.push(react);
}
