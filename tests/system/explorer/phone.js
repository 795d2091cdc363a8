// A small screen, fingers, and a token that only reads.
/* global document, window */
"use strict";

const assert = require("node:assert/strict");
const { apiOf, makeIndex, setting } = require("./api.js");

const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true };

async function assertOnScreen({ page }, selector) {
  const { x, y, width, height } = await page.locator(selector).boundingBox();
  assert.ok(x >= 0 && y >= 0 && x + width <= PHONE.viewport.width && y + height <= PHONE.viewport.height, selector);
}

async function readsOnAPhone(visit) {
  const [{ page }, write] = [visit, apiOf(setting.guarded, setting.tokens.writer)];
  await visit.enter("#token", "not-one-of-the-tokens");
  await visit.sees("#token-error", "does not know");
  const [form, button] = await Promise.all(["#notice", "#token-form button"].map((s) => page.locator(s).boundingBox()));
  assert.ok(button.x + button.width < form.x + form.width);
  await assertOnScreen(visit, "#notice");
  await visit.enter("#token", setting.tokens.reader);
  await visit.sees("#notice", "No indexes yet");
  assert.equal(await page.evaluate(() => window.localStorage.length + window.sessionStorage.length), 0);

  const halfspaces = ["-1,0,0", "0,-1,0", "1,1,1"].map((row) => row.split(",").map(Number));
  await write("PUT", "polytopes/triangle", { halfspaces, eps: 0.01 });
  await makeIndex("line", [[-4], [1], [4], [2], [3], [-3.5]], { dimension: 1 }, write);
  await visit.open("triangle", null);
  await visit.sees("#notice", "3 halfspaces");
  await page.selectOption("#index", "line");
  await visit.sees("#counts", "6 points");
  await visit.pinch(4);
  await page.touchscreen.tap(...(await visit.spot(-40, 0))); // Without the pinch, this would be beside -3.5.
  await visit.seesList(["1", "5", "3", "0", "4", "2"]);
  await visit.sees("#growth", "Intrinsic");
  await assertOnScreen(visit, "#results li:nth-child(3)");
  await page.tap("#results button");
  await visit.sees("#point-title", "1");
  await visit.seesNo("#delete, #tools [value=add]");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width);
  assert.ok(!page.url().includes(setting.tokens.reader));

  process.kill(setting.guardedProcess, "SIGTERM");
  await visit.sees("#stale", "The server does not answer");
}

module.exports = { PHONE, readsOnAPhone };
