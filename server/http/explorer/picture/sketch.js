// The tools that draw a shape. A circle is its centre and then its edge, by two clicks or a drag. A polygon is its
// corners, and then the first or the last one again.

import { state, update } from "../core/state.js";
import { nearestCopy } from "../geometry/bounds.js";
import { camera } from "../geometry/camera.js";
import { distanceBetween } from "../geometry/shapes.js";
import { spotOf } from "./pen.js";
import { positionAt } from "./pointing.js";

const finish = (shape) => update({ shape, sketch: null });

function circleTo(centre, spot) {
  return { centre, radius: Number(distanceBetween(centre, positionAt(spot), state.index).toPrecision(4)) };
}

export const circleTool = {
  hint: "Drag from the centre to the edge, or click each.",
  tap(spot) {
    const circle = circleTo(state.sketch?.centre ?? positionAt(spot), spot);
    if (circle.radius > 0) finish(circle);
    else update({ sketch: circle });
  },
  hover: (spot) => state.sketch && update({ sketch: circleTo(state.sketch.centre, spot) }),
  grab(start) {
    const centre = positionAt(start);
    return {
      drag: (spot) => update({ sketch: circleTo(centre, spot) }),
      drop: (spot) => finish(circleTo(centre, spot)),
      cancel: () => update({ sketch: null }),
    };
  },
};

/** On a map, its longitude runs on from the corner before, as it does on the screen. */
function cornerAt(spot, before) {
  const point = positionAt(spot);
  if (!before || !camera.period) return point;
  const shift = nearestCopy(before[1], camera.u, camera.period) - before[1];
  return [point[0], Number(nearestCopy(point[1], camera.toPlane(spot)[0] - shift, camera.period).toPrecision(13))];
}

export const polygonTool = {
  hint: "Click each corner, and then the first one again.",
  tap(spot, reach) {
    const ring = state.sketch?.ring ?? [];
    const isAt = (point) => point && Math.hypot(...spotOf(point).map((x, axis) => x - spot[axis])) <= reach;
    if (!isAt(ring[0]) && !isAt(ring.at(-1))) update({ sketch: { ring: [...ring, cornerAt(spot, ring.at(-1))] } });
    else if (ring.length >= 3) finish({ ring });
  },
  hover(spot) {
    const { sketch } = state;
    if (sketch) update({ sketch: { ring: sketch.ring, next: cornerAt(spot, sketch.ring.at(-1)) } });
  },
};
