// Keeps in touch with the server: its token, its indexes, and their versions. It waits for no feed, so a server that
// freezes is noticed whatever else is under way.

import { open } from "../core/address.js";
import * as api from "../core/api.js";
import { afterChanges, emptyHands, firstFindings, state, update } from "../core/state.js";

const POLL_MS = 1500;
const OVERDUE_MS = 4000;
let pollTimer = 0;
let polls = 0;

/** Positions and ids mean the same in two indexes that have the same space. */
export const spaceOf = (index) => JSON.stringify([index.hasPoints, index.dimension, index.metric, index.p, index.ids]);

/** An index that has taken the open one's name keeps the wishes, and in the same space what is in hand too. */
function takeList(indexes) {
  if (JSON.stringify(indexes) === JSON.stringify(state.indexes)) return;
  const [before, index] = [state.index, indexes.find(({ name }) => name === state.name) ?? null];
  if (before?.identity !== index?.identity) update(firstFindings());
  if (before && (!index || spaceOf(before) !== spaceOf(index))) update(emptyHands());
  update({ indexes, index });
}

function openFirst() {
  const { name, indexes } = state;
  if (!name && indexes.length > 0) open((indexes.find(({ hasPoints }) => hasPoints) ?? indexes[0]).name, {});
}

async function readList(isLatest) {
  const server = state.connection === "ready" ? null : await api.getServer();
  const indexes = await api.listIndexes();
  if (!isLatest()) return;
  if (server) update({ readOnly: server.features.includes("read-only") });
  if (state.connection !== "ready") update({ connection: "ready", connections: state.connections + 1 });
  update({ heardAt: Date.now() });
  takeList(indexes);
}

export const wantsToken = () => state.connection === "locked" || state.connection === "refused";

/** Reads the list now, and then at intervals. `ifDenied` is the state of a connection whose token is not accepted. */
export async function poll(ifDenied = "locked") {
  const own = ++polls;
  const isLatest = () => own === polls;
  const overdue = setTimeout(() => isLatest() && update({ connection: "lost" }), OVERDUE_MS);
  clearTimeout(pollTimer);
  try {
    await readList(isLatest);
  } catch (error) {
    if (!(error instanceof api.ApiError)) throw error;
    if (isLatest()) update({ connection: error.code === "unauthenticated" ? ifDenied : "lost" });
  } finally {
    clearTimeout(overdue);
  }
  if (isLatest() && !wantsToken() && state.visible) pollTimer = setTimeout(poll, POLL_MS);
}

export function useToken(token) {
  if (!/^[ -~]+$/.test(token)) return update({ connection: "refused" }); // No header could carry it.
  api.useToken(token);
  poll("refused");
}

export function startCatalog() {
  afterChanges(openFirst);
  document.addEventListener("visibilitychange", () => {
    update({ visible: !document.hidden });
    if (state.visible && !wantsToken()) poll();
  });
  update({ visible: !document.hidden });
  poll();
}
