// The panel of the drawn shape or of the zones: how many points are inside, who comes and goes, and saving a zone.

import { byId, element, KeyedList, onSubmit, say, scrollPanelTo, setText } from "../core/dom.js";
import { captionOf, counted, formatCount, formatDistance, formatTime } from "../core/format.js";
import { state, update, watch } from "../core/state.js";
import { toast } from "../core/toast.js";
import { select } from "../data/points.js";
import { perform, saveZone } from "../data/writes.js";
import { SHAPE, shapeOf, zoneSetOf } from "../data/zones.js";
import { enlarged } from "../geometry/bounds.js";
import { camera } from "../geometry/camera.js";
import { zoneOutlines } from "../picture/regions.js";

const CAUSES = { deleted: "was deleted in", expired: "expired in" };
let [zoneList, crossingList] = [null, null];

function item(act, ...classes) {
  const button = element("button", { type: "button" }, ...classes.map((name) => element("span", { class: name })));
  button.addEventListener("click", act);
  return element("li", {}, button);
}

function fillItem(node, ...texts) {
  texts.forEach((text, at) => setText(node.firstChild.children[at], text));
}

function flyToZone(id) {
  const zone = zoneOutlines().find(({ row }) => row.id === id);
  if (zone) camera.flyTo(enlarged(zone.bounds, 1.5));
}

function showZones(set, { zones, tally }) {
  const rows = set ? (zones?.rows ?? []) : [];
  const countOf = ({ id }) => (tally ? formatCount(tally.counts.get(id) ?? 0) : "");
  const ids = rows.map(({ id }) => id);
  zoneList.show(ids, (node, at) => fillItem(node, captionOf(rows[at], set), countOf(rows[at])));
}

function showCrossings({ tally }) {
  const crossings = tally?.crossings ?? [];
  byId("crossings").hidden = !tally?.crossings;
  crossingList.show(crossings, (node, at) => {
    const { event, id, zone = "the shape", cause, time } = crossings[at];
    node.className = event;
    fillItem(node, `${id} ${event === "enter" ? "entered" : (CAUSES[cause] ?? "left")} ${zone}`, formatTime(time));
  });
}

function titleOf(shape, set, { tally, zones, filter, failures }) {
  if (!shape) return zones ? `${counted(zones.total, "zone")} in ${set.name}` : set.name;
  if (!tally) return failures.has("tally") ? "No count" : "Counting…";
  const count = counted(tally.counts.get(SHAPE) ?? 0, filter ? "matching point" : "point");
  return `${count} in the ${shape.ring ? "polygon" : "circle"}`;
}

function noteOf(shape, { tally, zones, index, live }) {
  const size = shape?.centre && `Its radius is ${formatDistance(shape.radius, index)}.`;
  const cut = !shape && zones?.rows.length < zones?.total && `${formatCount(zones.rows.length)} of them are shown.`;
  const crowded = tally?.crowded && "Too many points are inside to follow them. Narrow the filter.";
  const advice = !live && index.hasPoints && "Turn on Live to see enters and exits.";
  const quiet = tally?.crossings?.length === 0 && "Enters and exits appear here.";
  return [size, cut, crowded, advice, quiet].filter(Boolean).join(" ");
}

function show() {
  const { index, readOnly, writing } = state;
  const shape = shapeOf(state);
  const set = index && !shape ? zoneSetOf(state) : null;
  byId("tally").hidden = !shape && !set;
  showZones(set, state);
  showCrossings(state);
  if (byId("tally").hidden) return;
  setText(byId("tally-title"), titleOf(shape, set, state));
  say("tally-note", noteOf(shape, state));
  byId("tally-close").hidden = !index.hasPoints;
  byId("zone-form").hidden = !shape || readOnly;
  byId("zone-save").disabled = writing;
}

function offerToSave() {
  byId("zone-set").value = state.zoneSet || `${state.name.slice(0, 120)}-zones`;
  say("zone-error", null);
  if (state.shape) scrollPanelTo("tally");
}

function save() {
  const [{ index, shape }, setName, id] = [state, byId("zone-set").value.trim(), byId("zone-id").value.trim()];
  const write = async () => {
    await saveZone(index, shape, setName, id);
    toast(`Saved the zone ${id} in ${setName}.`);
    if (state.shape !== shape) return;
    byId("zone-id").value = "";
    update({ shape: null, zoneSet: setName });
  };
  perform(write, (message) => (state.shape === shape ? say("zone-error", message) : toast(message)));
}

export function startTally() {
  zoneList = new KeyedList(byId("zone-list"), (id) => item(() => flyToZone(id), "name", "figure"));
  crossingList = new KeyedList(byId("crossings"), ({ id }) => item(() => select(id), "name", "figure"));
  watch(["tally", "zones", "shape", "zoneSet", "indexes", "index", "live", "writing", "failures"], show);
  watch(["shape", "name"], offerToSave);
  onSubmit("zone-form", save);
  byId("tally-close").addEventListener("click", () => update(state.shape ? { shape: null } : { zoneSet: "" }));
}
