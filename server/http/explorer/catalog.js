// Keeps in touch with the server: its token, its indexes, and which of them is open.

import * as api from "./api.js";
import { byId, element, onSubmit, say } from "./dom.js";
import { counted, formatBytes } from "./format.js";
import { attempt, hideToast } from "./notices.js";
import { forgetSamples, resample } from "./sampler.js";
import { clearSearch, repeatSearch } from "./search.js";
import { state, update, watch } from "./state.js";

const POLL_MS = 3000;
const LIVE_POLL_MS = 1000;
let pollTimer = 0;

const identityOf = (index) => index && [index.name, index.kind, index.dimension, index.metric, index.ids].join();

function open(index) {
  forgetSamples();
  clearSearch();
  hideToast();
  update({ index, filter: "", projection: null, selected: null, draft: null, hovered: null });
  byId("filter").value = "";
  say("filter-error", null);
  if (index) history.replaceState(null, "", `#${index.name}`);
  return resample();
}

function wantedIndex(indexes) {
  const named = indexes.find(({ name }) => `#${name}` === location.hash);
  return named ?? indexes.find(({ polytope, zones }) => !polytope && !zones) ?? indexes[0] ?? null;
}

/** Reads the list again, and the points too if they have changed or `anyway`. */
export async function refresh(anyway = true) {
  const reconnecting = state.connection !== "ready";
  if (reconnecting) update({ readOnly: (await api.getServer()).features.includes("read-only") });
  const indexes = await api.listIndexes();
  const [before, index] = [state.index, wantedIndex(indexes)];
  update({ connection: "ready", indexes });
  if (identityOf(index) !== identityOf(before)) return open(index);
  update({ index });
  const stale = reconnecting || !state.overview || index?.points !== before?.points;
  if (anyway || stale) await Promise.all([resample(), repeatSearch()]);
}

async function poll() {
  clearTimeout(pollTimer);
  const waitsForToken = state.connection === "locked" || state.connection === "refused";
  if (!waitsForToken && !document.hidden) await attempt(() => refresh(state.live));
  clearTimeout(pollTimer);
  pollTimer = setTimeout(poll, state.live ? LIVE_POLL_MS : POLL_MS);
}

async function submitToken() {
  const token = byId("token").value.trim();
  byId("token").value = "";
  if (!/^[ -~]+$/.test(token)) return update({ connection: "refused" }); // No header could carry it.
  api.useToken(token);
  await attempt(refresh);
  if (state.connection === "locked") update({ connection: "refused" });
}

function describe(index) {
  if (index.zones) return `${counted(index.points, "zone")} · ${formatBytes(index.bytes)}`;
  if (index.polytope) return `polytope · ${index.dimension}-D · ${formatBytes(index.bytes)}`;
  const space = index.geo
    ? "geo"
    : `${index.dimension}-D ${index.metric === "minkowski" ? `p${index.p}` : index.metric}`;
  return [counted(index.points, "point"), space, index.kind, formatBytes(index.bytes)].join(" · ");
}

function show() {
  const [menu, { indexes, index, readOnly }] = [byId("index"), state];
  const names = indexes.map(({ name }) => name);
  if (names.join() !== Array.from(menu.options, ({ value }) => value).join())
    menu.replaceChildren(...names.map((name) => element("option", {}, name)));
  menu.value = index?.name ?? "";
  menu.hidden = !index;
  say("about", index && describe(index));
  byId("about").title = index?.method ?? "";
  byId("read-only").hidden = !readOnly;
  document.title = index ? `${index.name} · znear` : "znear";
}

export function startCatalog() {
  watch(["indexes", "index", "readOnly"], show);
  onSubmit("token-form", submitToken);
  byId("index").addEventListener("change", () => (location.hash = byId("index").value));
  addEventListener("hashchange", poll);
  document.addEventListener("visibilitychange", poll);
  poll();
}
