// The order of a Morton index, as lib/space/order.h defines it. A listing has this order only from block to block.

import { normalized } from "./components.js";

const SIGN_LEVEL = 2100;
const MANTISSA_BITS = 52;
const RADIAN = Math.PI / 180;
const bits = new DataView(new ArrayBuffer(16));

/** The place of the highest bit in which two coordinates differ. */
function levelOf(a, b) {
  if (a === b) return 0;
  if (a < 0 !== b < 0) return SIGN_LEVEL;
  bits.setFloat64(0, Math.max(Math.abs(a), Math.abs(b)));
  bits.setFloat64(8, Math.min(Math.abs(a), Math.abs(b)));
  const high = bits.getUint32(0) ^ bits.getUint32(8);
  const topBit = high ? 63 - Math.clz32(high) : 31 - Math.clz32(bits.getUint32(4) ^ bits.getUint32(12));
  return Math.max(bits.getUint16(0) >> 4, 1) + Math.min(topBit, MANTISSA_BITS);
}

function compareKeys(a, b) {
  let [decider, highest] = [0, 0];
  for (let axis = 0; axis < a.length; axis++) {
    const level = levelOf(a[axis], b[axis]);
    if (level > highest) [decider, highest] = [axis, level];
  }
  return a[decider] - b[decider];
}

function keyOf(point, index) {
  if (!index.geo) return index.metric === "cosine" ? normalized(point) : point;
  const [lat, lon] = point.map((degrees) => degrees * RADIAN);
  return [Math.cos(lat) * Math.cos(lon), Math.cos(lat) * Math.sin(lon), Math.sin(lat)];
}

export function inMortonOrder(points, index) {
  const keyed = points.map((point) => ({ point, key: keyOf(point, index) }));
  return keyed.sort((a, b) => compareKeys(a.key, b.key)).map(({ point }) => point);
}
