// What is at a spot of the screen: a point, or a position.

import { decimalsFor } from "../core/format.js";
import { state } from "../core/state.js";
import { camera } from "../geometry/camera.js";
import { spotOf } from "./pen.js";
import { cloud } from "./stage.js";

const MOST_MARKED = 200; // answers that take precedence over the cloud

/** Answers, moving points and the selected one need not be in the sample, and are drawn over it. */
export function pointAt(spot, reach) {
  const { selected, search, moving } = state;
  const gapTo = ({ point }) => Math.hypot(...spotOf(point).map((x, axis) => x - spot[axis]));
  const closest = (rows) => rows.filter((row) => row && gapTo(row) <= reach).sort((a, b) => gapTo(a) - gapTo(b))[0];
  const marked = closest([selected, ...(search?.rows.slice(0, MOST_MARKED) ?? [])]);
  if (marked && gapTo(marked) <= reach / 2) return marked;
  return closest([marked, ...(moving?.rows ?? []), cloud.pick(spot, reach)]);
}

/** Takes a point to the spot as it is now. Coordinates that change get no more decimals than a pixel is worth. */
export function carrierTo(spot) {
  const [{ projection }, place, decimals] = [state, camera.toPlane(spot), decimalsFor(0.1 / camera.scale)];
  const tidy = (x) => (decimals < 20 ? Number(x.toFixed(decimals)) : x);
  return (like) => projection.lift(place, like).map((x, axis) => (x === like?.[axis] ? x : tidy(x)));
}

export const positionAt = (spot, like) => carrierTo(spot)(like);
