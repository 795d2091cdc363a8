// The sampled points. They are stamped straight into pixels, which is many times faster than a path for each.

import { along } from "../core/theme.js";
import { contains } from "../geometry/bounds.js";
import { camera } from "../geometry/camera.js";

const SHADES = 256;
const FULL_DENSITY = 4095;
const DOT_DENSITY = 80; // what one dot adds to a pixel that it covers

const packed = ([red, green, blue], alpha = 255) => (alpha << 24) | (blue << 16) | (green << 8) | red;

/** `cover` is out of 256. */
function blended(under, over, cover) {
  const redAndBlue = ((under & 0xff00ff) * (256 - cover) + (over & 0xff00ff) * cover) >>> 8;
  const green = ((under & 0xff00) * (256 - cover) + (over & 0xff00) * cover) >>> 8;
  return (255 << 24) | (redAndBlue & 0xff00ff) | (green & 0xff00);
}

/** The pixels of a soft disc, as pairs of an offset from its centre and a cover. */
function stampOf(radius, stride) {
  const [pairs, reach] = [[], Math.ceil(radius)];
  for (let y = -reach; y <= reach; y++)
    for (let x = -reach; x <= reach; x++) {
      const cover = Math.min(radius + 0.5 - Math.hypot(x, y), 1);
      if (cover > 0.05) pairs.push(y * stride + x, cover * 256);
    }
  return Int32Array.from(pairs);
}

/** Shades for ascending depths, half by value and half by rank, so that flat ground and outliers both keep detail. */
function shadesOf(depths) {
  const [low, high] = [0.02, 0.98].map((share) => depths[Math.floor(share * depths.length)]);
  let rank = 0;
  return Uint8Array.from(depths, (depth, at) => {
    if (depth !== depths[rank]) rank = at;
    const byValue = high > low ? Math.min(Math.max((depth - low) / (high - low), 0), 1) : 0.5;
    return ((byValue + rank / depths.length) / 2) * (SHADES - 1);
  });
}

const differ = (a, b) => a.some((part, at) => part !== b[at]);

export class Cloud {
  #context;
  #arrangedFrom = [];
  #drawnFrom = [];
  #rows = []; // in the order drawn, so the deepest first
  #places = new Float64Array();
  #shades = null;
  #image = null;
  #density = null;

  constructor(canvas) {
    this.#context = canvas.getContext("2d");
  }

  /** Does only the work that the changes since the last call need. */
  show(state) {
    const { projection, overview, detail, moving, palette } = state;
    const samples = [projection, overview, detail, moving?.whole && moving.bounds];
    const looks = [...samples, palette, camera.u, camera.v, camera.scale, camera.width, camera.height];
    if (differ(samples, this.#arrangedFrom)) this.#arrange(state);
    if (differ(looks, this.#drawnFrom)) this.#draw(palette);
    this.#arrangedFrom = samples;
    this.#drawnFrom = looks;
  }

  /** The detail stands in for the overview wherever it reaches, and Live for both. */
  #arrange({ projection, overview, detail, moving }) {
    const outside = (rows, bounds) =>
      bounds ? rows.filter(({ point }) => !contains(bounds, projection.place(point), camera.period)) : rows;
    this.#rows = [];
    if (!projection || !overview || (moving?.whole && !moving.bounds)) return;
    const sampled = [...outside(overview.rows, detail?.bounds), ...(detail?.rows ?? []), ...overview.outliers];
    const rows = outside(sampled, moving?.whole && moving.bounds);
    const dots = rows.map((row) => ({ row, depth: projection.depth?.(row.point) }));
    if (projection.depth) dots.sort((a, b) => a.depth - b.depth);
    this.#shades = projection.depth ? shadesOf(dots.map(({ depth }) => depth)) : null;
    this.#rows = dots.map(({ row }) => row);
    this.#places = new Float64Array(2 * dots.length);
    this.#rows.forEach(({ point }, at) => this.#places.set(projection.place(point), 2 * at));
  }

  /** The point nearest to a spot on screen, if it is within reach. Of those that overlap there, the uppermost. */
  pick([x, y], reach) {
    let [best, least] = [null, reach ** 2];
    this.#eachOnScreen((at, dotX, dotY) => {
      const squared = Math.max((dotX - x) ** 2 + (dotY - y) ** 2, this.#shades ? 4 : 0);
      if (squared <= least) [best, least] = [this.#rows[at], squared];
    });
    return best;
  }

  #draw(palette) {
    const { width, height } = this.#context.canvas;
    if (this.#image?.width !== width || this.#image.height !== height) {
      this.#image = new ImageData(width, height);
      this.#density = new Uint16Array(width * height);
    }
    const pixels = new Int32Array(this.#image.data.buffer).fill(0);
    const ratio = width / camera.width;
    let visible = 0;
    this.#eachOnScreen(() => visible++);
    const radius = ratio * Math.min(Math.max(0.5 * ((camera.width * camera.height) / visible) ** 0.27, 0.8), 3.2);
    const stamp = stampOf(this.#shades ? radius * 1.15 : radius, width);
    const paint = this.#shades ? this.#byDepth(pixels, palette) : this.#byDensity(pixels, palette);
    const edge = Math.ceil(radius * 1.15);
    this.#eachOnScreen((at, dotX, dotY) => {
      const x = Math.floor(dotX * ratio);
      const y = Math.floor(dotY * ratio);
      if (x >= edge && x < width - edge && y >= edge && y < height - edge) paint(at, y * width + x, stamp);
    });
    this.#context.putImageData(this.#image, 0, 0);
  }

  #byDepth(pixels, palette) {
    const colours = Int32Array.from({ length: SHADES }, (_, at) => packed(along(palette.depth, at / (SHADES - 1))));
    const ground = packed(palette.ground);
    return (at, centre, stamp) => {
      const colour = colours[this.#shades[at]];
      for (let pair = 0; pair < stamp.length; pair += 2) {
        const pixel = centre + stamp[pair];
        pixels[pixel] = blended(pixels[pixel] || ground, colour, (stamp[pair + 1] * 7) >> 3);
      }
    };
  }

  #byDensity(pixels, palette) {
    const density = this.#density.fill(0);
    const colours = Int32Array.from({ length: FULL_DENSITY + 1 }, (_, level) =>
      level < DOT_DENSITY
        ? packed(palette.density[0], (255 * level) / DOT_DENSITY)
        : packed(along(palette.density, Math.log(level / DOT_DENSITY) / Math.log(FULL_DENSITY / DOT_DENSITY))),
    );
    return (_, centre, stamp) => {
      for (let pair = 0; pair < stamp.length; pair += 2) {
        const pixel = centre + stamp[pair];
        density[pixel] = Math.min(density[pixel] + ((stamp[pair + 1] * DOT_DENSITY) >> 8), FULL_DENSITY);
        pixels[pixel] = colours[density[pixel]];
      }
    };
  }

  #eachOnScreen(visit) {
    const half = camera.period / 2 || Infinity;
    for (const turn of camera.turnsOf({ left: -half, right: half, bottom: -Infinity, top: Infinity }))
      for (let at = 0; at < this.#rows.length; at++) {
        const x = camera.x(this.#places[2 * at] + turn);
        const y = camera.y(this.#places[2 * at + 1]);
        if (x >= 0 && x < camera.width && y >= 0 && y < camera.height) visit(at, x, y);
      }
  }
}
