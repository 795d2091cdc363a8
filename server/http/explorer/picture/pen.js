// Draws places of the plane on a canvas. Calls add to a path, and paint() ends it.

import { state } from "../core/state.js";
import { css } from "../core/theme.js";
import { boundsOf } from "../geometry/bounds.js";
import { camera } from "../geometry/camera.js";

const FAR_OFF = 1e6; // Canvas paths are floats, and go astray much farther out.
const nearby = (x) => Math.min(Math.max(x, -FAR_OFF), FAR_OFF);

export const spotOf = (point) => camera.toScreen(state.projection.place(point)).map(nearby);

export class Pen {
  constructor(canvas) {
    this.context = canvas.getContext("2d");
  }

  /** Wipes the canvas. */
  begin() {
    const ratio = this.context.canvas.width / camera.width;
    this.context.reset();
    this.context.scale(ratio, ratio);
    this.context.lineJoin = "round";
  }

  /** `spots` are on the screen. */
  path(spots) {
    spots.forEach(([x, y], at) => this.context[at > 0 ? "lineTo" : "moveTo"](nearby(x), nearby(y)));
  }

  /** Each copy that is on screen. */
  line(places, bounds = boundsOf(places)) {
    for (const turn of camera.turnsOf(bounds)) this.path(places.map(([u, v]) => [camera.x(u + turn), camera.y(v)]));
  }

  /** Each copy that is on screen, `spare` pixels larger on all sides. */
  rectangle(bounds, spare = 0) {
    const [top, bottom] = [nearby(camera.y(bounds.top)) - spare, nearby(camera.y(bounds.bottom)) + spare];
    for (const turn of camera.turnsOf(bounds)) {
      const left = nearby(camera.x(bounds.left + turn)) - spare;
      this.context.rect(left, top, nearby(camera.x(bounds.right + turn)) + spare - left, bottom - top);
    }
  }

  /** Squares are much cheaper than circles, and look the same when small. */
  dot([x, y], radius) {
    if (radius <= 1.6) return this.context.rect(x - radius * 0.85, y - radius * 0.85, radius * 1.7, radius * 1.7);
    this.context.moveTo(x + radius, y);
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
  }

  paint(colour, width, filling = null, rule = "nonzero") {
    Object.assign(this.context, { strokeStyle: colour, lineWidth: width, fillStyle: filling });
    if (width > 0) this.context.stroke();
    if (filling) this.context.fill(rule);
    this.context.beginPath();
  }

  fill(colour) {
    this.paint(null, 0, colour);
  }

  widthOf(text, font) {
    this.context.font = `${font} system-ui, sans-serif`;
    return this.context.measureText(text).width;
  }

  /** In the font that was last measured. */
  write(text, x, y, colour) {
    Object.assign(this.context, { strokeStyle: css(state.palette.ground, 0.85), lineWidth: 3.5 });
    this.context.fillStyle = css(colour);
    this.context.strokeText(text, x, y);
    this.context.fillText(text, x, y);
  }
}
