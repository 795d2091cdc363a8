// The menu of indexes, and what the open one is.

import { open } from "../core/address.js";
import { byId, offer, say } from "../core/dom.js";
import { counted, formatBytes } from "../core/format.js";
import { state, watch } from "../core/state.js";

function describe(index) {
  if (index.zones) return `${counted(index.points, "zone")} · ${formatBytes(index.bytes)}`;
  if (index.polytope) return `polytope · ${index.dimension}-D · ${formatBytes(index.bytes)}`;
  const metric = index.metric === "minkowski" ? `p${index.p}` : index.metric;
  const space = index.geo ? "geo" : `${index.dimension}-D ${metric}`;
  return [counted(index.points, "point"), space, index.kind, formatBytes(index.bytes)].join(" · ");
}

function show() {
  const [menu, { indexes, index, name, readOnly }] = [byId("index"), state];
  offer(menu, [...(index ? [] : [["", "Choose…"]]), ...indexes.map((each) => [each.name, each.name])]);
  menu.value = index ? name : "";
  menu.hidden = indexes.length === 0;
  say("about", index && describe(index));
  byId("about").title = index?.method ?? "";
  byId("read-only").hidden = !readOnly;
  document.title = name ? `${name} · znear` : "znear";
}

export function startHeader() {
  watch(["indexes", "index", "name", "readOnly"], show);
  byId("index").addEventListener("change", () => open(byId("index").value));
}
