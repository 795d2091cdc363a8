// Turns the mouse, fingers and keys on the stage into camera moves, taps and drags.

import { camera } from "../geometry/camera.js";

const TAP_SLACK = 5;
const KEY_STEP = 60;
export const ZOOM_STEP = 1.6;

/**
 * `tool` has tap(at, reach), hover(at, reach) and grab(at, reach), where `reach` is how precise the pointer is.
 * grab returns { drag(at), drop(at), cancel() } to take a drag that would otherwise pan.
 */
export function listenForGestures(surface, tool) {
  const pointers = new Map();
  let press = null; // a lone pointer that is down

  const positionOf = ({ clientX, clientY }) => {
    const { left, top } = surface.getBoundingClientRect();
    return [clientX - left, clientY - top];
  };
  const reachOf = ({ pointerType }) => (pointerType === "touch" ? 22 : 10);
  const gap = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

  function abandonPress() {
    press?.held?.cancel();
    press = null;
  }

  function pinch(from, to, other) {
    camera.pan((to[0] - from[0]) / 2, (to[1] - from[1]) / 2);
    camera.zoom((gap(to, other) + 1) / (gap(from, other) + 1), [(to[0] + other[0]) / 2, (to[1] + other[1]) / 2]);
  }

  surface.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    surface.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, positionOf(event));
    abandonPress();
    tool.hover(null);
    if (pointers.size === 1) press = { start: positionOf(event), dragging: false, held: null };
  });

  surface.addEventListener("pointermove", (event) => {
    const [from, to] = [pointers.get(event.pointerId), positionOf(event)];
    if (!from) return tool.hover(to, reachOf(event));
    if (press && !press.dragging) {
      if (gap(press.start, to) < TAP_SLACK) return;
      Object.assign(press, { dragging: true, held: tool.grab(press.start, reachOf(event)) });
    }
    pointers.set(event.pointerId, to);
    const other = [...pointers.values()].find((position) => position !== to);
    if (other) pinch(from, to, other);
    else if (press?.held) press.held.drag(to);
    else camera.pan(to[0] - from[0], to[1] - from[1]);
  });

  surface.addEventListener("pointerup", (event) => {
    pointers.delete(event.pointerId);
    if (press?.dragging) press.held?.drop(positionOf(event));
    else if (press) tool.tap(press.start, reachOf(event));
    press = null;
  });

  surface.addEventListener("pointercancel", (event) => {
    pointers.delete(event.pointerId);
    abandonPress();
  });

  surface.addEventListener("pointerleave", () => tool.hover(null));

  surface.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
      tool.hover(null);
      camera.zoom(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.002)), positionOf(event)); // Ctrl: a touchpad's pinch.
    },
    { passive: false },
  );

  const keys = {
    ArrowLeft: () => camera.pan(KEY_STEP, 0),
    ArrowRight: () => camera.pan(-KEY_STEP, 0),
    ArrowUp: () => camera.pan(0, KEY_STEP),
    ArrowDown: () => camera.pan(0, -KEY_STEP),
    "+": () => camera.zoom(ZOOM_STEP),
    "=": () => camera.zoom(ZOOM_STEP),
    "-": () => camera.zoom(1 / ZOOM_STEP),
    Enter: () => tool.tap(camera.centre, KEY_STEP),
    Escape: abandonPress,
  };
  surface.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
}
