// Numbers and names as people read them.

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact" });

export const formatCount = (count) => whole.format(count);
export const formatCompact = (count) => compact.format(count);
export const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

export function formatNumber(number, digits = 4) {
  const size = Math.abs(number);
  if (size !== 0 && (size < 1e-4 || size >= 1e9)) return number.toExponential(digits - 1).replace(/\.?0*e/, "e");
  return number.toLocaleString("en", size >= 10 ** digits ? { maximumFractionDigits: 0 } : significant(digits));
}

const significant = (digits) => ({ maximumSignificantDigits: digits });

export function formatDistance(distance, index) {
  if (!index.geo) return formatNumber(distance);
  return distance < 1000 ? `${formatNumber(distance, 3)} m` : `${formatNumber(distance / 1000, 3)} km`;
}

export function formatBytes(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${formatNumber(bytes / 1024 ** power, 3)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** How many decimals tell apart numbers that are `step` apart. */
export const decimalsFor = (step) => Math.min(Math.max(Math.ceil(-Math.log10(step) - 1e-9), 0), 20);

/** Every digit, and no grouping, since commas part the coordinates. */
export const formatPosition = (point) => point.join(", ");

export const formatTime = (time) => new Date(time).toLocaleTimeString("en", { hourCycle: "h23" });

/** The numbers in a typed position, or null if there is anything else. */
export function parsePosition(text) {
  const words = text.trim().split(/\s*,\s*|\s+/);
  return words.every((word) => word !== "" && Number.isFinite(Number(word))) ? words.map(Number) : null;
}

/** What to call a point on the map: its first text, or else its id. */
export function captionOf(row, index) {
  const text = index.fields.find(({ name, type }) => type === "text" && row.fields?.[name]?.trim?.());
  return text ? row.fields[text.name] : row.id;
}
