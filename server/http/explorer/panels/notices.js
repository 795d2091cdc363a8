// Says why there is nothing to see, that work is under way, or that what is shown is out of date.

import { byId, onSubmit, say } from "../core/dom.js";
import { counted, formatTime } from "../core/format.js";
import { state, watch } from "../core/state.js";
import { useToken, wantsToken } from "../data/catalog.js";

const SUBJECTS = {
  moving: "Live has stopped",
  overview: "The picture is out of date",
  detail: "The picture is out of date",
  density: "The density is out of date",
  search: "The answer is out of date",
  zones: "The zones are out of date",
  tally: "The count is out of date",
  selected: "The point cannot be read",
};

function indexNotice({ index, overview, zones, failures, filter, readOnly, draft }) {
  const failure = failures.get(index.zones ? "zones" : "overview");
  if (index.polytope)
    return [
      "A polytope has no points to draw",
      `It is ${counted(index.polytope.halfspaces, "halfspace")} in ${counted(index.dimension, "dimension")}.`,
      `znear polytope contains ${index.name} POINT`,
    ];
  const shown = index.zones ? zones : overview;
  if (!shown) return failure ? ["This cannot be drawn", failure.message] : ["Sampling…"];
  if (shown.total > 0 || draft || state.moving?.rows.length > 0 || state.busy.has("overview")) return [];
  if (filter) return ["Nothing passes this filter", "Change it, or clear it to see everything."];
  if (index.zones) return ["This zone set is empty", "Open an index, draw a shape, and save it here."];
  return ["This index is empty", readOnly ? "Points appear as they are written." : "Choose Add, and click anywhere."];
}

/** A title, an explanation and perhaps a command. */
function noticeFor({ connection, indexes, index, name, projection }) {
  if (connection === "connecting") return ["Connecting…"];
  if (wantsToken()) return ["This server needs a token", "It stays in this page only, until you leave."];
  if (connection === "lost" && !projection)
    return ["The server does not answer", "This page keeps trying, and goes on when it does."];
  if (name && !index) return [`There is no index named ${name}`, "It opens here if it appears. Or choose another."];
  if (indexes.length === 0)
    return ["No indexes yet", "Load a file, and it appears here.", "znear load cities cities.csv"];
  return index ? indexNotice(state) : [];
}

function showNotice() {
  const [title, text, command] = noticeFor(state);
  const appears = wantsToken() && byId("token-form").hidden;
  byId("notice").hidden = !title;
  say("notice-title", title);
  say("notice-text", text);
  say("notice-command", command);
  say("token-error", state.connection === "refused" ? "The server does not know that token." : null);
  byId("token-form").hidden = !wantsToken();
  if (appears) byId("token").focus();
  const usable = !wantsToken() && state.index !== null && !state.index.polytope;
  for (const part of document.querySelectorAll(".needs-index")) part.inert = !usable;
  document.body.classList.toggle("zone-set", Boolean(state.index?.zones));
}

/** A search that has no answer at all says why in its own panel. */
function warningFor({ connection, heardAt, projection, failures, live, search }) {
  if (!projection || wantsToken()) return null;
  if (connection === "lost")
    return `${live ? "Live is stale. " : ""}The server does not answer, and was last heard at ${formatTime(heardAt)}.`;
  const name = Object.keys(SUBJECTS).find((each) => failures.has(each) && (each !== "search" || search));
  return name ? `${SUBJECTS[name]}: ${failures.get(name).message}` : null;
}

function showStatus() {
  const warning = warningFor(state);
  say("stale", warning);
  byId("surface").classList.toggle("stale", Boolean(warning));
  byId("progress").hidden = !state.writing && [...state.busy].every((name) => name === "named");
}

function submitToken() {
  useToken(byId("token").value.trim());
  byId("token").value = "";
}

export function startNotices() {
  const connection = ["connection", "projection", "failures", "busy"];
  watch([...connection, "name", "indexes", "index", "overview", "zones", "moving", "draft"], showNotice);
  watch([...connection, "live", "writing"], showStatus);
  onSubmit("token-form", submitToken);
}
