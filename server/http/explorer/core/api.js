// The JSON API. Arguments go in bodies, since an id such as ".." does not survive in a path.

const LONG_INTEGER = /":\s*-?\d{16,}[,}]/;
const PATIENCE_MS = 15_000; // for requests that take no work
const LONGEST_SILENCE_MS = 20_000; // A quiet watch has a heartbeat every 15 seconds.
let token = ""; // Held here alone, so it ends with the page.

/** `code` is the server's, or "lost" if it gave no whole answer. */
export class ApiError extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

export const invalid = (message) => new ApiError({ code: "invalid", message });
const lost = () => new ApiError({ code: "lost", message: "The server does not answer." });

function asLoss(error) {
  throw error.name === "AbortError" ? error : lost();
}

export function useToken(text) {
  token = text;
}

/** The server reads digits alone as an int64, which a BigInt must be and a huge double must not. */
function exactly(_, value) {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : JSON.rawJSON(`${value}`);
  const huge = typeof value === "number" && Math.abs(value) >= 2 ** 63 && Math.abs(value) < 1e21;
  return huge ? JSON.rawJSON(value.toExponential()) : value;
}

/** A field that a double would round is kept as its digits. */
function keepingDigits(_, value, context) {
  const isField = !Array.isArray(this) && !Array.isArray(this.point);
  return isField && Math.abs(value) > Number.MAX_SAFE_INTEGER && /^-?\d+$/.test(context?.source)
    ? context.source
    : value;
}

function parse(text) {
  let reply;
  try {
    reply = JSON.parse(text, LONG_INTEGER.test(text) ? keepingDigits : undefined);
  } catch {
    throw lost(); // Something other than the API spoke, such as a proxy.
  }
  if (reply.error) throw new ApiError(reply.error);
  return reply;
}

async function send(method, path, body, signal) {
  const headers = {
    ...(body && { "Content-Type": "application/json" }),
    ...(token && { Authorization: `Bearer ${token}` }),
  };
  const request = { method, headers, body: JSON.stringify(body, exactly), signal, cache: "no-store" };
  return fetch(`v1/${path}`, request).catch(asLoss);
}

async function ask(...request) {
  const response = await send(...request);
  return parse(await response.text().catch(asLoss));
}

/** Yields the lines of a reply in the batches in which they arrive. It reads on only when asked for the next. */
async function* batches(...request) {
  const response = await send(...request);
  if (!response.ok) parse(await response.text().catch(asLoss));
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", ended = false; ;) {
    const { value, done } = await reader.read().catch(asLoss);
    if (done && ended) return;
    if (done) throw lost();
    const texts = (rest + value).split("\n");
    rest = texts.pop();
    const lines = texts.map(parse);
    ended = Boolean(lines.at(-1)?.end);
    yield lines;
  }
}

const pathOf = (index, action) => `indexes/${encodeURIComponent(index.name)}/${action}`;
const filtered = (filter, query) => (filter ? { ...query, where: filter } : query);
const askBriefly = (method, path, body) => ask(method, path, body, AbortSignal.timeout(PATIENCE_MS));

function described(index) {
  const power = { l1: 1, l2: 2, linf: Infinity, minkowski: index.p }[index.metric];
  const hasPoints = !index.polytope && !index.zones;
  return { fields: [], ...index, geo: index.metric === "geo", power, hasPoints };
}

export const getServer = () => askBriefly("GET", "server");
export const listIndexes = async () => (await askBriefly("GET", "indexes")).indexes.map(described);

// ---- Reads ----

export async function count(index, filter, region, signal) {
  return (await ask("POST", pathOf(index, "total"), filtered(filter, { ...region }), signal)).count;
}

/** A list of counts for each row of the grid. */
export async function countGrid(index, filter, box, grid, signal) {
  return (await ask("POST", pathOf(index, "total"), filtered(filter, { ...box, grid }), signal)).counts;
}

/** The rows of a stream, without its last line. */
async function collect(path, query, signal) {
  const parts = [];
  for await (const lines of batches("POST", path, query, signal)) parts.push(lines);
  return parts.flat().filter((line) => !line.end);
}

/** A Map from each zone's id to its count. */
export async function countZones(index, filter, zones, signal) {
  const totals = await collect(pathOf(index, "total"), filtered(filter, { zones }), signal);
  return new Map(totals.map((total) => [total.zone, total.count]));
}

export function sample(index, filter, region, most, signal) {
  const select = index.zones ? ["point", "region", "fields"] : ["point"];
  return collect(pathOf(index, "range"), filtered(filter, { ...region, sample: most, select }), signal);
}

/** `origin` has a point, and an id if it is a stored one. */
export const around = ({ id, point }, k) => (id === undefined ? { point, k } : { near_id: id, k });

function searchFrom(origin, k, filter) {
  return filtered(filter, { ...around(origin, k), select: ["point", "fields", "stats", "blocks"] });
}

export function nearest(index, filter, origin, k, signal) {
  return ask("POST", pathOf(index, "nearest"), searchFrom(origin, k, filter), signal);
}

export async function* stream(index, filter, origin, most, signal) {
  for await (const lines of batches("POST", pathOf(index, "stream"), searchFrom(origin, most, filter), signal))
    yield* lines;
}

/** Yields events in whole parts, from the first answer on. A watch that falls silent is lost. */
export async function* watch(index, filter, query, signal) {
  const silence = new AbortController();
  const ending = AbortSignal.any([signal, silence.signal]);
  const listen = () => setTimeout(() => silence.abort(lost()), LONGEST_SILENCE_MS);
  let timer = listen();
  let events = [];
  try {
    for await (const lines of batches("POST", pathOf(index, "watch"), filtered(filter, query), ending)) {
      clearTimeout(timer);
      const end = lines.findLastIndex((line) => line.consistent || line.event === "synced") + 1;
      if (end > 0) yield [...events.splice(0), ...lines.slice(0, end)].filter((line) => line.id !== undefined);
      events = events.concat(lines.slice(end));
      timer = listen();
    }
  } catch (error) {
    throw silence.signal.aborted ? lost() : error;
  } finally {
    clearTimeout(timer);
    silence.abort();
  }
}

/** Undefined if there is no such point. */
export async function getPoint(index, id, signal = AbortSignal.timeout(PATIENCE_MS)) {
  return (await ask("POST", pathOf(index, "get"), { ids: [id] }, signal)).results[0];
}

// ---- Writes ----
// A browser may send a request again by itself, so each of these does no harm if it arrives twice.

/** A write without a reply may have been applied. */
async function write(...request) {
  try {
    return await askBriefly(...request);
  } catch (error) {
    throw error.code === "lost" ? new ApiError({ code: "outcome_unknown", message: error.message }) : error;
  }
}

/** Returns whether the row applied. The server refuses it if another index has taken this one's name. */
async function writeRow(method, index, action, change) {
  return (await write(method, pathOf(index, action), { ...change, if_identity: index.identity })).applied > 0;
}

export const insert = (index, row) => writeRow("POST", index, "points", { rows: [row], if_absent: true });
export const deletePoint = (index, id) => writeRow("POST", index, "delete", { ids: [id] });

/** It applies only while the point is at `from`. */
export function movePoint(index, id, from, point) {
  return writeRow("PATCH", index, "points", { rows: [{ id, point, if_at: from }] });
}

/** Makes a zone set in the space of an index. */
export function createZoneSet(name, { metric, dimension, p }) {
  return write("PUT", `indexes/${encodeURIComponent(name)}`, { metric, dimension, p, ids: "text", zones: true });
}
