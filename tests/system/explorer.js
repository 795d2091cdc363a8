// Uses the explorer as a person would, and checks what it shows and does against the API. test_explorer.py runs this.
/* global document, window */
"use strict";

const assert = require("node:assert/strict");
const { chromium } = require("playwright-core");

const setting = JSON.parse(process.argv[2]);
const PARIS = { id: "2988507", point: [48.85341, 2.3488] };
const HOSTILE = '<script>document.title="owned"</script><img src=//elsewhere.invalid/>';

function apiOf(address, token) {
  return async (method, path, body) => {
    const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
    const response = await fetch(`${address}/v1/${path}`, { method, headers, body: JSON.stringify(body) });
    const reply = await response.json();
    assert.ok(response.ok, JSON.stringify(reply));
    return reply;
  };
}

const api = apiOf(setting.public);
const stored = async (index, id) => (await api("POST", `indexes/${index}/get`, { ids: [id] })).results[0];
const nearestIds = async (index, query) =>
  (await api("POST", `indexes/${index}/nearest`, query)).results.map(({ id }) => id);

function assertClose(actual, expected, slack) {
  assert.ok(
    expected.every((x, at) => Math.abs(actual[at] - x) <= slack),
    `${actual} is not within ${slack} of ${expected}`,
  );
}

/** A browser tab, which keeps a list of whatever the page should never do. */
class Visit {
  faults = [];

  static async start(browser, address, options) {
    const visit = new Visit();
    const page = (visit.page = await browser.newPage({ reducedMotion: "reduce", ...options }));
    page.setDefaultTimeout(30_000);
    page.on("pageerror", (error) => visit.faults.push(error.stack));
    page.on("console", (message) => message.type() === "error" && visit.faults.push(message.text()));
    page.on("request", (request) => request.url().startsWith(`${address}/`) || visit.faults.push(request.url()));
    await page.goto(address);
    return visit;
  }

  /** The browser itself logs each refused request. */
  excuse(pattern) {
    this.faults = this.faults.filter((fault) => !(fault.startsWith("Failed to load resource") && pattern.test(fault)));
  }

  async sees(selector, text) {
    await this.page.locator(selector).filter({ hasText: text, visible: true }).first().waitFor();
  }

  listedIds() {
    return this.page.locator("#results .id").allTextContents();
  }

  async origin() {
    return (await this.page.textContent("#cost"))
      .match(/^From (\S+), (\S+)\. /)
      .slice(1)
      .map(Number);
  }

  /** That far right of and below the centre of the stage. */
  async spot(right = 0, down = 0) {
    const { x, y, width, height } = await this.page.locator("#surface").boundingBox();
    return [x + width / 2 + right, y + height / 2 + down];
  }

  async click(right, down) {
    await this.page.mouse.click(...(await this.spot(right, down)));
  }

  async filter(expression) {
    await this.page.fill("#filter", expression);
    await this.page.press("#filter", "Enter");
  }

  /** How many pixels of a canvas differ from its first, once it is up to date. */
  inked(id) {
    return this.page.evaluate(async (canvasId) => {
      await new Promise(window.requestAnimationFrame);
      const canvas = document.getElementById(canvasId);
      const pixels = new Uint32Array(
        canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer,
      );
      return pixels.filter((pixel) => pixel !== pixels[0]).length;
    }, id);
  }

  /** Spreads two fingers from the centre, to `times` as far apart. */
  async pinch(times) {
    const session = await this.page.context().newCDPSession(this.page);
    const [x, y] = await this.spot();
    const fingers = (gap) => [-gap, gap].map((offset) => ({ x: x + offset, y }));
    for (const [type, touchPoints] of [
      ["touchStart", fingers(20)],
      ["touchMove", fingers(20 * times)],
      ["touchEnd", []],
    ])
      await session.send("Input.dispatchTouchEvent", { type, touchPoints });
  }

  async end() {
    assert.deepEqual(this.faults, []);
    await this.page.close();
  }
}

async function draws(visit) {
  const { page } = visit;
  await visit.sees("#counts", /^4,442 points$/);
  assert.ok((await visit.inked("cloud")) > 4442);
  const withoutCurve = await visit.inked("marks");
  await page.check("#curve");
  assert.ok((await visit.inked("marks")) > withoutCurve + 3000);
  await page.uncheck("#curve");
}

async function searches(visit) {
  const { page } = visit;
  await visit.click(10, -60);
  await visit.sees("#headline", "10 nearest");
  const point = await visit.origin();
  assert.deepEqual(await visit.listedIds(), await nearestIds("cities", { point, k: 10 }));
  await visit.sees("#cost", /Compared [\d,]+ points in \d+ blocks?\. Exact/);

  await visit.filter("population > 5e6");
  const { count } = await api("POST", "indexes/cities/total", { where: "population > 5e6" });
  await visit.sees("#counts", `${count} matching points`);
  const large = await nearestIds("cities", { point, k: 10, where: "population > 5e6" });
  await visit.sees("#results li:last-child .id", large[9]);
  assert.deepEqual(await visit.listedIds(), large);

  await visit.filter("populace > 1");
  await visit.sees("#filter-error", "populace");
  visit.excuse(/400/);
  assert.deepEqual(await visit.listedIds(), large);
  await page.press("#surface", "Escape");
  await page.fill("#filter", "");
  await visit.sees("#counts", /^4,442 points$/);
  await page.click("#fit");
}

/** Points this far apart lie in different blocks, so the server lists them in the true order. */
async function ordersAsTheIndexDoes({ page }) {
  const listing = await (await fetch(`${setting.public}/v1/indexes/cities/range?sample=120&select=point`)).text();
  const points = listing
    .trim()
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line).point);
  const order = async (given) => (await import("/morton.js")).inMortonOrder(given, { geo: true });
  assert.ok(points.length > 100);
  assert.deepEqual(await page.evaluate(order, [...points].sort()), points);
}

async function streams(visit) {
  const { page } = visit;
  await page.check("[value=stream]");
  await visit.click(200, 0);
  await page.waitForFunction(() => {
    if (document.querySelectorAll("#results li").length < 12) return false;
    document.getElementById("stop").click(); // From here, so that a slow machine cannot let the stream run out.
    return true;
  });
  await visit.sees("#headline", "Stopped at");
  const k = Number((await page.textContent("#headline")).match(/\d+/)[0]);
  assert.deepEqual(await visit.listedIds(), await nearestIds("cities", { point: await visit.origin(), k }));
  await page.keyboard.press("Escape");
  await page.check("[value=nearest]");
}

async function moves(visit) {
  const { page } = visit;
  await api("PATCH", `indexes/cities/points/${PARIS.id}`, { ttl_ms: 3_600_000 });
  const before = await stored("cities", PARIS.id);
  await visit.filter(`id = ${PARIS.id}`);
  await visit.sees("#counts", "1 matching point");
  await page.click("#fit");
  await page.check("[value=edit]");
  await page.mouse.move(...(await visit.spot()));
  await page.mouse.down();
  await page.mouse.move(...(await visit.spot(120, -90)), { steps: 2 });
  await page.mouse.up();
  await visit.sees("#toast", `Moved point ${PARIS.id}`);

  // A lone point is shown with 10 degrees of Mercator's map from top to bottom.
  const degreesAPixel = 10 / (await page.locator("#surface").boundingBox()).height;
  const [lat, lon] = PARIS.point;
  const after = await stored("cities", PARIS.id);
  const shrinking = Math.cos((lat * Math.PI) / 180);
  assertClose(after.point, [lat + 90 * degreesAPixel * shrinking, lon + 120 * degreesAPixel], 0.03);
  assert.ok(before.expires_at > 0 && before.fields.name === "Paris");
  assert.deepEqual({ ...after, point: PARIS.point }, before);
  await page.click("#undo");
  await visit.sees("#toast", "back");
  assert.deepEqual(await stored("cities", PARIS.id), before);
}

async function addsAndDeletes(visit) {
  const { page } = visit;
  await api("PUT", "indexes/notes", { dimension: 2, ids: "text", fields: [{ name: "note", type: "text" }] });
  await page.goto(`${setting.public}/#notes`);
  await visit.sees("#notice", "This index is empty");
  await page.check("[value=add]");
  const add = async (right, note) => {
    await visit.click(right, 0);
    await page.fill("#id", HOSTILE);
    await page.fill("#fields input", note);
    await page.click("#save");
  };
  await add(0, `<b>${HOSTILE}`);
  await visit.sees("#point-title", HOSTILE);
  await visit.sees("#fields output", `<b>${HOSTILE}`);
  const added = await stored("notes", HOSTILE);
  assertClose(added.point, [0, 0], 0.05);
  assert.deepEqual(added.fields, { note: `<b>${HOSTILE}` });

  await add(100, "a usurper");
  await visit.sees("#point-error", "Another point has this id");
  assert.deepEqual(await stored("notes", HOSTILE), added);

  await page.check("[value=search]");
  await page.press("#surface", "Enter");
  await visit.sees("#headline", "1 nearest");
  assert.deepEqual(await visit.listedIds(), [HOSTILE]);
  await page.click("#results button");
  await page.click("#delete");
  await visit.sees("#confirm", HOSTILE);
  assert.equal(await page.locator("body script, body img:not(h1 img)").count(), 0);
  await page.click("#keep");
  assert.deepEqual(await stored("notes", HOSTILE), added);
  await page.click("#delete");
  await page.click("#confirm-delete");
  await visit.sees("#headline", "Nothing found");
  assert.equal(await stored("notes", HOSTILE), undefined);
}

async function projectsVectors(visit) {
  const { page } = visit;
  await page.selectOption("#index", "vectors");
  await visit.sees("#counts", "2,000 points");
  const shares = (await page.locator("#across option").allTextContents()).map((name) => parseFloat(name.split("·")[1]));
  assertClose(shares, [90, 10, 0], 1.5);
  await page.fill("#k", "150");
  await visit.click(0, 0);
  await visit.sees("#headline", "150 nearest");
  const id = (await page.textContent("#cost")).match(/^From point (\d+)/)[1];
  assert.deepEqual(await visit.listedIds(), await nearestIds("vectors", { near_id: id, k: 150 }));
  assertClose([parseFloat(await page.textContent("#dimension"))], [2], 0.5);
}

async function onADesk(browser) {
  const visit = await Visit.start(browser, setting.public, { viewport: { width: 1100, height: 700 } });
  for (const step of [draws, ordersAsTheIndexDoes, searches, streams, moves, addsAndDeletes, projectsVectors])
    await step(visit);
  await visit.end();
}

async function onAPhoneWithAReadOnlyToken(browser) {
  const phone = { viewport: { width: 390, height: 780 }, hasTouch: true, isMobile: true };
  const visit = await Visit.start(browser, setting.guarded, phone);
  const [{ page }, write] = [visit, apiOf(setting.guarded, setting.tokens.writer)];
  const enter = async (token) => {
    await page.fill("#token", token);
    await page.press("#token", "Enter");
  };
  await enter("not-one-of-the-tokens");
  await visit.sees("#token-error", "does not know");
  await enter(setting.tokens.reader);
  await visit.sees("#notice", "No indexes yet");
  visit.excuse(/401/);
  assert.equal(await page.evaluate(() => window.localStorage.length + window.sessionStorage.length), 0);

  await write("PUT", "polytopes/triangle", {
    halfspaces: [
      [-1, 0, 0],
      [0, -1, 0],
      [1, 1, 1],
    ],
    eps: 0.01,
  });
  await write("PUT", "indexes/line", { dimension: 1 });
  await write("POST", "indexes/line/points", { rows: [-4, 1, 4].map((x, id) => ({ id, point: [x] })) });
  await page.goto(`${setting.guarded}/#triangle`);
  await visit.sees("#notice", "3 halfspaces");
  await page.selectOption("#index", "line");
  await visit.sees("#counts", "3 points");
  await visit.pinch(4);
  await page.touchscreen.tap(...(await visit.spot(-150, 0))); // Without the pinch, this would be beside -4.
  await visit.sees("#headline", "3 nearest");
  assert.deepEqual(await visit.listedIds(), ["1", "0", "2"]);
  await page.tap("#results button");
  await visit.sees("#point-title", "1");
  assert.deepEqual([await page.isVisible("#delete"), await page.isEnabled("#tool-add")], [false, false]);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), phone.viewport.width);

  process.kill(setting.guardedProcess, "SIGTERM");
  await page.touchscreen.tap(...(await visit.spot()));
  await visit.sees("#notice", "The server does not answer");
  visit.excuse(/net::ERR_|503/);
  await visit.end();
}

async function main() {
  const launch = { executablePath: setting.chromium, chromiumSandbox: process.getuid() !== 0 };
  const browser = await chromium.launch({ ...launch, args: ["--disable-gpu", "--disable-quic"] });
  try {
    await Promise.all([onADesk(browser), onAPhoneWithAReadOnlyToken(browser)]);
  } finally {
    await browser.close();
  }
}

main();
