// Tells the user what happened, and why there is nothing to see.

import { ApiError } from "./api.js";
import { byId, say } from "./dom.js";
import { counted } from "./format.js";
import { state, update, watch } from "./state.js";

const TOAST_MS = 8000;
let toastTimer = 0;

export function hideToast() {
  byId("toast").hidden = true;
}

export function toast(text, undo = null) {
  byId("toast-text").textContent = text;
  byId("undo").hidden = !undo;
  byId("undo").onclick = () => {
    hideToast();
    undo();
  };
  byId("toast").hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(hideToast, TOAST_MS);
}

/** Runs calls to the server. Trouble with the connection covers the page; any other refusal goes to `tell`. */
export async function attempt(work, tell = toast) {
  try {
    await work();
  } catch (error) {
    if (error.name === "AbortError") return;
    if (!(error instanceof ApiError)) throw error;
    if (error.code === "lost") update({ connection: "lost" });
    else if (error.code !== "unauthenticated") tell(error.message);
    else if (state.connection !== "refused") update({ connection: "locked" });
  }
}

/** A title, an explanation and perhaps a command. */
function noticeFor({ connection, indexes, index, overview, filter, readOnly, draft }) {
  if (connection === "connecting") return ["Connecting…"];
  if (connection === "lost") return ["The server does not answer", "This page keeps trying, and goes on when it does."];
  if (connection !== "ready") return ["This server needs a token", "It stays in this page only, until you leave."];
  if (indexes.length === 0)
    return ["No indexes yet", "Load a file, and it appears here.", "znear load cities cities.csv"];
  if (index.polytope)
    return [
      "A polytope has no points to draw",
      `It is ${counted(index.polytope.halfspaces, "halfspace")} in ${counted(index.dimension, "dimension")}.`,
      `znear polytope contains ${index.name} POINT`,
    ];
  if (index.zones)
    return [
      "A zone set has no points to draw",
      `It has ${counted(index.points, "zone")}.`,
      `znear zones locate ${index.name} POINT`,
    ];
  if (!overview) return ["Sampling…"];
  if (overview.total > 0 || draft) return [];
  if (filter) return ["No point passes this filter", "Change it, or clear it to see every point."];
  return ["This index is empty", readOnly ? "Points appear as they are written." : "Choose Add, and click anywhere."];
}

function showNotice() {
  const [title, text, command] = noticeFor(state);
  const asksForToken = state.connection === "locked" || state.connection === "refused";
  const appears = asksForToken && byId("token-form").hidden;
  byId("notice").hidden = !title;
  say("notice-title", title);
  say("notice-text", text);
  say("notice-command", command);
  say("token-error", state.connection === "refused" ? "The server does not know that token." : null);
  byId("token-form").hidden = !asksForToken;
  if (appears) byId("token").focus();
  const usable = state.connection === "ready" && state.index !== null && !state.index.polytope && !state.index.zones;
  for (const part of document.querySelectorAll(".needs-index")) part.inert = !usable;
}

export function startNotices() {
  watch(["connection", "indexes", "index", "overview", "draft"], showNotice);
}
