// Builds elements. Strings become text nodes, so that nothing from an index is ever parsed as markup.

const LOW_PANEL_PIXELS = 480;

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function element(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Leaves equal text alone, so that it stays selected and is not announced again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Shows an element with this text, or hides it if there is none. */
export function say(id, text) {
  setText(byId(id), text || "");
  byId(id).hidden = !text;
}

/** Brings a part of the panel to its top, if the panel is as low as on a phone. */
export function scrollPanelTo(id) {
  const panel = byId(id).parentElement;
  if (panel.clientHeight < LOW_PANEL_PIXELS) panel.scrollTop = byId(id).offsetTop - panel.offsetTop;
}

export function onSubmit(id, handle) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    handle();
  });
}

/** Gives a menu these pairs of a value and a label. One that has them already stays open. */
export function offer(menu, choices) {
  const had = Array.from(menu.options, ({ value, textContent }) => [value, textContent]);
  if (JSON.stringify(had) === JSON.stringify(choices)) return;
  menu.replaceChildren(...choices.map(([value, label]) => element("option", { value }, label)));
}

/** A list whose items keep their elements from one showing to the next, and so their focus and their clicks. */
export class KeyedList {
  #parent;
  #make;
  #nodes = new Map();
  #pressed = false;
  #postponed = null;

  /** `make(key)` gives an item's element. */
  constructor(parent, make) {
    this.#parent = parent;
    this.#make = make;
    parent.addEventListener("pointerdown", () => (this.#pressed = true));
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => setTimeout(() => this.#release()));
  }

  /** Calls `fill(node, at)` for each key. Nothing moves under a pointer that is down. */
  show(keys, fill) {
    this.#postponed = this.#pressed ? [keys, fill] : null;
    if (this.#pressed) return;
    const nodes = new Map(keys.map((key) => [key, this.#nodes.get(key) ?? this.#make(key)]));
    for (const [key, node] of this.#nodes) if (!nodes.has(key)) node.remove();
    this.#nodes = nodes;
    let next = null;
    keys.toReversed().forEach((key, back) => {
      const node = nodes.get(key);
      fill(node, keys.length - 1 - back);
      // Moving an element takes its focus away, so the others move around that one.
      const stays = node.isConnected && (node.nextSibling === next || node.contains(document.activeElement));
      if (!stays) this.#parent.insertBefore(node, next);
      next = node;
    });
  }

  #release() {
    this.#pressed = false;
    if (this.#postponed) this.show(...this.#postponed);
  }
}
