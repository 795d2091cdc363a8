// Names on the picture. One that would cover another, or be taken for another, is left out.

import { camera } from "../geometry/camera.js";

const MOST_LETTERS = 28;
const FONT = "500 12px";

/** Long names often differ only at their ends, so the middle goes. */
function shortened(text) {
  const letters = [...text];
  const half = MOST_LETTERS / 2;
  return letters.length > MOST_LETTERS ? [...letters.slice(0, half - 1), "…", ...letters.slice(-half)].join("") : text;
}

export class Labels {
  #pen;
  #taken = [];

  constructor(pen) {
    this.#pen = pen;
  }

  keepClear([x, y]) {
    this.#taken.push({ left: x - 3, right: x + 3, y, half: 3 });
  }

  /** Each label is { name, suffix, y, leftFor(width) }. A `backing` colour hides what is behind it. */
  write(labels, colour, backing = null) {
    const texts = labels.map(({ name }) => shortened(name));
    labels.forEach(({ name, suffix = "", y, leftFor }, at) => {
      if (labels.some((other, otherAt) => texts[otherAt] === texts[at] && other.name !== name)) return;
      const width = this.#pen.widthOf(texts[at] + suffix, FONT);
      const left = leftFor(width);
      const clashes = (box) => box.left < left + width && box.right > left && Math.abs(box.y - y) < box.half + 7;
      if (left > camera.width || this.#taken.some(clashes)) return;
      this.#taken.push({ left, right: left + width, y, half: 7 });
      if (backing) this.#pen.context.roundRect(left - 4, y - 9, width + 8, 17, 4);
      if (backing) this.#pen.fill(backing);
      this.#pen.write(texts[at] + suffix, left, y + 4, colour);
    });
  }
}
