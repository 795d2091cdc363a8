// Keeps the wishes and the address alike: #NAME?where=…&from=…&view=…. A new question adds to the history, and a move
// of the camera only rewrites the present entry. Whatever is malformed in an address is passed over.

import { camera } from "../geometry/camera.js";
import { LARGEST_COORDINATE } from "../geometry/projections.js";
import { DEFAULT_K, emptyHands, firstFindings, firstWishes, MOST_K, state, update, watch } from "./state.js";

const LAYERS = ["blocks", "curve", "heat", "live"];
const USUAL_LAYERS = "blocks";
const BASES = ["axes", "components"];
let written = ""; // the address without its view, as this module last read or wrote it

function numbersIn(text, fewest = 1) {
  const numbers = (text ?? "").split(",").map((word) => (word.trim() === "" ? NaN : Number(word)));
  return numbers.length >= fewest && numbers.every((x) => Math.abs(x) <= LARGEST_COORDINATE) ? numbers : null;
}

function shapeIn(given) {
  const circle = numbersIn(given.get("circle"), 3);
  if (circle) return { centre: circle.slice(0, 2), radius: Math.abs(circle[2]) };
  const flat = numbersIn(given.get("polygon"), 6);
  if (!flat || flat.length % 2 !== 0) return null;
  return { ring: Array.from({ length: flat.length / 2 }, (_, at) => flat.slice(2 * at, 2 * at + 2)) };
}

function wishesIn(hash) {
  const [, name, query] = hash.match(/^#?([^?]*)\??(.*)$/s);
  const given = new URLSearchParams(query);
  const [k, point, view] = [Number(given.get("k")), numbersIn(given.get("from")), numbersIn(given.get("view"), 3)];
  const layers = (given.get("layers") ?? USUAL_LAYERS).split(",");
  const basis = BASES.find((each) => numbersIn(given.get(each), 3));
  return {
    name: name.replace(/%3a/gi, ":"),
    filter: given.get("where") ?? "",
    origin: given.get("id") ? { id: given.get("id") } : point && { point },
    mode: given.has("stream") ? "stream" : "nearest",
    k: Number.isInteger(k) && k >= 1 && k <= MOST_K ? k : DEFAULT_K,
    ...Object.fromEntries(LAYERS.map((layer) => [layer, layers.includes(layer)])),
    zoneSet: given.get("zones") ?? "",
    shape: shapeIn(given),
    basis: basis ? { name: basis, chosen: numbersIn(given.get(basis)).slice(0, 3) } : null,
    view: view?.[2] > 0 ? { u: view[0], v: view[1], span: view[2] } : null,
    framed: Boolean(view),
    ...(view?.[2] > 0 && { viewport: null }), // Nothing is fetched for the place that the camera is about to leave.
  };
}

/** No more digits than a tenth of a pixel is worth. */
function viewText({ u, v, span }) {
  const decimals = Math.min(Math.max(Math.ceil(-Math.log10(span / 10_000)), 0), 100);
  return [u.toFixed(decimals), v.toFixed(decimals), span.toPrecision(5)].map(Number).join();
}

function addressOf({ name, filter, origin, mode, k, zoneSet, shape, basis }, view = null) {
  const layers = LAYERS.filter((layer) => state[layer]).join() || "none";
  const parts = {
    where: filter,
    from: origin?.point?.join(),
    id: origin?.id,
    stream: mode === "stream" && "1",
    k: k !== DEFAULT_K && k,
    layers: layers !== USUAL_LAYERS && layers,
    zones: zoneSet,
    circle: shape?.centre && [...shape.centre, shape.radius].join(),
    polygon: shape?.ring?.join(),
    ...(basis && { [basis.name]: basis.chosen.join() }),
    view: view && viewText(view),
  };
  const query = new URLSearchParams(Object.entries(parts).filter(([, value]) => value));
  return `#${name}${query.size > 0 ? "?" : ""}${query.toString().replaceAll("%2C", ",")}`;
}

function write() {
  if (!state.name) return;
  const question = addressOf(state);
  const address = addressOf(state, state.view ?? (state.projection && camera.view));
  const isNew = question !== written && !/^#(\?|$)/.test(written); // The first index fills in a missing name.
  if (address !== location.hash) history[isNew ? "pushState" : "replaceState"](null, "", address);
  written = question;
}

/** Opens an index, with any wishes for it. */
export function open(name, wishes = firstWishes()) {
  const index = state.indexes.find((each) => each.name === name) ?? null;
  if (name !== state.name) update({ ...firstFindings(), ...emptyHands(), name, index });
  update(wishes);
}

function read() {
  const { name, ...wishes } = wishesIn(location.hash);
  open(name, wishes);
  written = addressOf(state);
}

export function startAddress() {
  read();
  addEventListener("popstate", read);
  watch(["name", "mode", "k", "viewport", ...LAYERS, ...Object.keys(firstWishes())], write);
}
