// A browser tab behind a proxy of its own. It keeps a list of whatever the page should never do.
/* global document, window */
"use strict";

const assert = require("node:assert/strict");
const { eventually } = require("./api.js");
const { Proxy } = require("./proxy.js");

class Visit {
  faults = [];

  static async start(browser, upstream, options) {
    const visit = new Visit();
    const { address } = (visit.proxy = await Proxy.start(upstream));
    const page = (visit.page = await browser.newPage(options));
    const isFault = (message) => message.type() === "error" && !message.text().startsWith("Failed to load resource");
    page.setDefaultTimeout(30_000);
    page.on("pageerror", (error) => visit.faults.push(error.stack));
    page.on("console", (message) => isFault(message) && visit.faults.push(message.text()));
    page.on("request", (request) => request.url().startsWith(`${address}/`) || visit.faults.push(request.url()));
    await page.goto(address);
    return visit;
  }

  /** Follows a link, and waits until the picture has these words about its points. */
  async open(hash, counts = /point/) {
    await this.page.evaluate((link) => (window.location.hash = link), hash);
    await eventually(async () => assert.equal(await this.page.title(), `${hash.split("?")[0]} · znear`));
    if (counts) await this.sees("#counts", counts);
    await this.nextFrame();
  }

  nextFrame() {
    return this.page.evaluate(() => new Promise((done) => window.requestAnimationFrame(() => done())));
  }

  /** The texts of the elements that match and are shown. */
  texts(selector) {
    const read = (wanted) => [...document.querySelectorAll(wanted)].filter((node) => node.checkVisibility());
    return this.page.evaluate(`(${read})(${JSON.stringify(selector)}).map((node) => node.textContent)`);
  }

  /** Returns the text that has these words. */
  sees(selector, words) {
    return eventually(async () => {
      const texts = await this.texts(selector);
      const found = texts.find((text) => (words instanceof RegExp ? words.test(text) : text.includes(words)));
      assert.ok(found !== undefined, `${selector} has ${JSON.stringify(texts)}, and not ${words}`);
      return found;
    });
  }

  seesNo(selector) {
    return eventually(async () => assert.deepEqual(await this.texts(selector), []));
  }

  seesList(ids) {
    return eventually(async () => assert.deepEqual(await this.texts("#results .id"), ids));
  }

  seesPosition(point) {
    const read = () => [...document.querySelectorAll("#position input")].map(({ value }) => Number(value));
    return eventually(async () => assert.deepEqual(await this.page.evaluate(read), point));
  }

  typeCoordinate(axis, value) {
    return this.page.locator("#position input").nth(axis).fill(`${value}`);
  }

  async enter(selector, text) {
    await this.page.fill(selector, text);
    await this.page.press(selector, "Enter");
  }

  async origin() {
    return (await this.page.inputValue("#origin")).split(", ").map(Number);
  }

  /** The address's u, v and span, once `accept` takes them. */
  view(accept = () => true) {
    return eventually(async () => {
      const query = await this.page.evaluate(() => window.location.hash.split("?")[1]);
      const view = new URLSearchParams(query).get("view").split(",").map(Number);
      assert.ok(accept(view), `the view is ${view}`);
      return view;
    });
  }

  /** That far right of and above the centre of the stage, in hundredths of its shorter side. */
  async spot(right = 0, up = 0) {
    const measure = () => document.getElementById("surface").getBoundingClientRect().toJSON();
    const { x, y, width, height } = await this.page.evaluate(measure);
    const unit = Math.min(width, height) / 100;
    return [x + width / 2 + right * unit, y + height / 2 - up * unit].map(Math.round);
  }

  async click(right, up) {
    await this.page.mouse.click(...(await this.spot(right, up)));
    await this.nextFrame();
  }

  async drag(from, to) {
    await this.page.mouse.move(...(await this.spot(...from)));
    await this.page.mouse.down();
    await this.page.mouse.move(...(await this.spot(...to)), { steps: 2 });
    await this.page.mouse.up();
  }

  take(tool) {
    return this.page.check(`#tools [value=${tool}]`);
  }

  async switchLayer(id) {
    await this.page.click("#layers summary");
    await this.page.click(`#${id}`);
    await this.page.keyboard.press("Escape");
  }

  /** How many pixels of a canvas are not blank: all of it, or a square of 12 pixels around a spot. */
  async inked(id, at) {
    const count = ([canvasId, spot]) => {
      const canvas = document.getElementById(canvasId);
      const { x, y } = canvas.getBoundingClientRect();
      const area = spot ? [spot[0] - x - 6, spot[1] - y - 6, 12, 12] : [0, 0, canvas.width, canvas.height];
      const pixels = new Uint32Array(canvas.getContext("2d").getImageData(...area).data.buffer);
      return pixels.reduce((sum, pixel) => sum + (pixel !== 0), 0);
    };
    await this.nextFrame();
    return this.page.evaluate(count, [id, at && (await this.spot(...at))]);
  }

  seesInk(id, at, wanted = true) {
    return eventually(async () => assert.equal((await this.inked(id, at)) > 0, wanted, `ink on ${id} at ${at}`));
  }

  /** Spreads two fingers from the centre, to `times` as far apart. */
  async pinch(times) {
    const session = await this.page.context().newCDPSession(this.page);
    const [x, y] = await this.spot();
    const fingers = (gap) => [-gap, gap].map((offset) => ({ x: x + offset, y }));
    const steps = { touchStart: fingers(20), touchMove: fingers(20 * times), touchEnd: [] };
    for (const [type, touchPoints] of Object.entries(steps))
      await session.send("Input.dispatchTouchEvent", { type, touchPoints });
  }

  async end() {
    await this.page.close();
    this.proxy.close();
  }
}

/** A view in which a spot's numbers are its coordinates. */
const PLANE = "view=0,0,100";

module.exports = { PLANE, Visit };
