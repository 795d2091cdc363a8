// Which part of the plane is on screen. The plane has u to the right and v upward; the screen counts CSS pixels.
// On a map the plane repeats every `period` along u, and a place has a copy in each turn.

import { touch } from "../core/state.js";
import { boundsOf, nearestCopy } from "./bounds.js";

const FLIGHT_MS = 450;
const MARGINS = { across: 32, up: 120 }; // in pixels, for both sides; the buttons are above and below
const calm = matchMedia("(prefers-reduced-motion: reduce)");

class Camera {
  u = 0;
  v = 0;
  scale = 1; // pixels a unit
  width = 1;
  height = 1;
  leastScale = 0; // where zooming out ends
  period = 0;
  steerings = 0; // how often the user has panned or zoomed
  flying = false;
  #flight = 0;

  x(u) {
    return (u - this.u) * this.scale + this.width / 2;
  }

  y(v) {
    return (this.v - v) * this.scale + this.height / 2;
  }

  /** Of the copy that is nearest to the centre. */
  toScreen([u, v]) {
    return [this.x(nearestCopy(u, this.u, this.period)), this.y(v)];
  }

  /** What to add to u for each copy of the bounds that is on screen. */
  turnsOf({ left, right, bottom, top }) {
    const seen = this.bounds();
    if (bottom > seen.top || top < seen.bottom) return [];
    if (!this.period) return left <= seen.right && right >= seen.left ? [0] : [];
    const first = Math.ceil((seen.left - right) / this.period);
    const last = Math.floor((seen.right - left) / this.period);
    return Array.from({ length: last - first + 1 }, (_, at) => (first + at) * this.period);
  }

  /** `span` is that of the shorter side. */
  get view() {
    return { u: this.u, v: this.v, span: Math.min(this.width, this.height) / this.scale };
  }

  set view({ u, v, span }) {
    const scale = this.#allowed(Math.min(this.width, this.height) / span, u, v);
    this.#go(u, v, this.period ? Math.max(scale, this.leastScale) : scale);
  }

  toPlane([x, y]) {
    return [this.u + (x - this.width / 2) / this.scale, this.v - (y - this.height / 2) / this.scale];
  }

  get centre() {
    return [this.width / 2, this.height / 2];
  }

  bounds() {
    return boundsOf([this.toPlane([0, 0]), this.toPlane([this.width, this.height])]);
  }

  resize(width, height) {
    [this.width, this.height] = [width, height];
    touch("camera");
  }

  pan(dx, dy) {
    this.steerings++;
    this.#go(this.u - dx / this.scale, this.v + dy / this.scale, this.scale);
  }

  zoom(factor, about = this.centre) {
    this.steerings++;
    const [u, v] = this.toPlane(about);
    const scale = this.#allowed(Math.max(this.scale * factor, Math.min(this.leastScale, this.scale)), u, v);
    this.#go(u + ((this.u - u) * this.scale) / scale, v + ((this.v - v) * this.scale) / scale, scale);
  }

  /** Shows the bounds at once. Bounds without extent get `span` around them. */
  show(bounds, span) {
    this.#go(...this.#framing(bounds, span));
  }

  flyTo(bounds, span = this.height / this.scale) {
    if (calm.matches) return this.show(bounds, span);
    const [u, v, scale] = this.#framing(bounds, span);
    const from = { u: nearestCopy(this.u, u, this.period), v: this.v, scale: this.scale, time: performance.now() };
    const step = () => {
      const elapsed = Math.min((performance.now() - from.time) / FLIGHT_MS, 1);
      const eased = 1 - (1 - elapsed) ** 3;
      const now = from.scale * (scale / from.scale) ** eased;
      const ahead = ((1 - eased) * from.scale) / now; // The goal crosses the screen steadily, whatever the zoom.
      this.#go(u + (from.u - u) * ahead, v + (from.v - v) * ahead, now);
      this.flying = elapsed < 1;
      if (this.flying) this.#flight = requestAnimationFrame(step);
    };
    step();
  }

  #framing({ left, right, bottom, top }, span) {
    const [u, v] = [(left + right) / 2, (bottom + top) / 2];
    const room = (side, margin) => Math.max(side - margin, side / 2);
    const scale = Math.min(
      room(this.width, MARGINS.across) / (right - left),
      room(this.height, MARGINS.up) / (top - bottom),
    );
    return [u, v, this.#allowed(Number.isFinite(scale) ? scale : this.height / span, u, v)];
  }

  /** A pixel always spans many doubles. */
  #allowed(scale, u, v) {
    return Math.min(scale, 1e12 / Math.max(Math.abs(u), Math.abs(v), 1e-100));
  }

  /** A map's centre stays in its first turn, and between its top and its bottom. */
  #go(u, v, scale) {
    const { period } = this;
    cancelAnimationFrame(this.#flight);
    Object.assign(this, { u, v, scale, flying: false });
    if (period) this.u = nearestCopy(u % period, 0, period);
    if (period) this.v = Math.min(Math.max(v, -period / 2), period / 2);
    touch("camera");
  }
}

export const camera = new Camera();
