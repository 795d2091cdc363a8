// The JSON API. Arguments go in bodies, since an id such as ".." does not survive in a path.

const LONG_INTEGER = /":\s*-?\d{16,}[,}]/;
const PATIENCE_MS = 15_000; // for requests that take no work
let token = ""; // Held here alone, so it ends with the page.

/** `code` is the server's, or "lost" if it gave no whole answer. */
export class ApiError extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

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

function described(index) {
  const power = { l1: 1, l2: 2, linf: Infinity, minkowski: index.p }[index.metric];
  return { fields: [], ...index, geo: index.metric === "geo", power };
}

const askBriefly = (path) => ask("GET", path, undefined, AbortSignal.timeout(PATIENCE_MS));
export const getServer = () => askBriefly("server");
export const listIndexes = async () => (await askBriefly("indexes")).indexes.map(described);

export async function count(index, filter, box, signal) {
  return (await ask("POST", pathOf(index, "total"), filtered(filter, { ...box }), signal)).count;
}

export async function sample(index, filter, box, most, signal) {
  const query = filtered(filter, { ...box, sample: most, select: ["point"] });
  const parts = [];
  for await (const lines of batches("POST", pathOf(index, "range"), query, signal)) parts.push(lines);
  return parts.flat().filter((line) => line.point);
}

function searchFrom({ id, point }, k, filter) {
  const origin = id === undefined ? { point } : { near_id: id };
  return filtered(filter, { ...origin, k, select: ["point", "fields", "stats", "blocks"] });
}

export function nearest(index, filter, origin, k, signal) {
  return ask("POST", pathOf(index, "nearest"), searchFrom(origin, k, filter), signal);
}

export async function* stream(index, filter, origin, most, signal) {
  for await (const lines of batches("POST", pathOf(index, "stream"), searchFrom(origin, most, filter), signal))
    yield* lines;
}

/** Undefined if there is no such point. */
export async function getPoint(index, id, signal) {
  return (await ask("POST", pathOf(index, "get"), { ids: [id] }, signal)).results[0];
}

/** Returns the point's id, or null if that is taken. */
export async function addPoint(index, row) {
  const written = await ask("POST", pathOf(index, "points"), { rows: [row], if_absent: row.id !== undefined });
  return written.applied ? (row.id ?? written.first_id) : null;
}

/** These two return whether the point was there. */
export async function movePoint(index, id, point) {
  return (await ask("PATCH", pathOf(index, "points"), { rows: [{ id, point }] })).applied > 0;
}

export async function deletePoint(index, id) {
  return (await ask("POST", pathOf(index, "delete"), { ids: [id] })).applied > 0;
}
