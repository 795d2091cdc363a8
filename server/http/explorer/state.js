// All that the page knows. Views watch the parts they show, and are told at the next frame.

export const state = {
  connection: "connecting", // or "ready", "lost", "locked" (it wants a token) or "refused" (it wants another)
  indexes: [],
  index: null, // the one that is open
  readOnly: false,
  filter: "",
  projection: null,
  overview: null, // { rows, total }: a sample of every match
  detail: null, // { rows, total, bounds }: a closer one of the part on screen
  search: null, // { origin, rows, blocks, report, repeated, streamed, running, exhausted }
  tool: "search",
  selected: null, // a stored point, with its fields
  draft: null, // the position of a point about to be added
  dragged: null, // { row, point }
  hovered: null,
  curve: false,
  blocks: true,
  live: false,
  palette: null,
};

const watchers = [];
const changed = new Set();

function notify() {
  const due = watchers.filter(({ names }) => names.some((name) => changed.has(name)));
  changed.clear();
  for (const { show } of due) show();
}

/** Says that these parts have changed in place. "camera" counts as one. */
export function touch(...names) {
  if (changed.size === 0) requestAnimationFrame(notify);
  for (const name of names) changed.add(name);
}

export function update(parts) {
  Object.assign(state, parts);
  touch(...Object.keys(parts));
}

export function watch(names, show) {
  watchers.push({ names, show });
}

/** Work of which only the newest matters: starting it again aborts what is under way. */
export class Latest {
  #controller = null;

  start() {
    this.abort();
    this.#controller = new AbortController();
    return this.#controller.signal;
  }

  abort() {
    this.#controller?.abort();
  }
}
