// Rectangles on the plane, as { left, right, bottom, top }. Where u repeats every `period`, they may reach past 180.

export const TURN_DEGREES = 360;
const LEAST_SAVING = 1 / 8; // Of a turn. Unless that saves so much, a map is cut at the 180th meridian as usual.

/** The copy of `u` that is nearest to `other`. */
export const nearestCopy = (u, other, period) => (period ? u - period * Math.round((u - other) / period) : u);

export function boundsOf(places) {
  const bounds = { left: Infinity, right: -Infinity, bottom: Infinity, top: -Infinity };
  for (const [u, v] of places) {
    bounds.left = Math.min(bounds.left, u);
    bounds.right = Math.max(bounds.right, u);
    bounds.bottom = Math.min(bounds.bottom, v);
    bounds.top = Math.max(bounds.top, v);
  }
  return bounds;
}

/** The bounds that leave out the widest empty stretch of a turn, wherever that is. */
export function narrowestBounds(places, period) {
  const plain = boundsOf(places);
  if (!period) return plain;
  const sorted = Float64Array.from(places, ([u]) => u).sort();
  let best = plain;
  for (let at = 1; at < sorted.length; at++) {
    const [left, right] = [sorted[at], sorted[at - 1] + period];
    if (right - left < best.right - best.left) best = { ...plain, left, right };
  }
  return plain.right - plain.left - (best.right - best.left) > LEAST_SAVING * period ? best : plain;
}

export function contains({ left, right, bottom, top }, [u, v], period) {
  const copy = nearestCopy(u, (left + right) / 2, period);
  return copy >= left && copy <= right && v >= bottom && v <= top;
}

/** About the same centre. */
export function enlarged({ left, right, bottom, top }, times) {
  const [across, up] = [right - left, top - bottom].map((side) => (side * (times - 1)) / 2);
  return { left: left - across, right: right + across, bottom: bottom - up, top: top + up };
}
