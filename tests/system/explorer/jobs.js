// The main jobs, which every browser must do.
/* global document */
"use strict";

const assert = require("node:assert/strict");
const { api, assertClose, countIn, eventually, makeIndex, moveTo, nearestIds, stored } = require("./api.js");
const { PLANE } = require("./visit.js");

const PARIS = { id: "2988507", point: [48.85341, 2.3488] };
const HOSTILE = '<script>document.title="owned"</script><img src=//elsewhere.invalid/>';
const mercator = (lat) => (Math.log(Math.tan(Math.PI / 4 + (lat * Math.PI) / 360)) * 180) / Math.PI;

async function searchesAndFilters(visit) {
  await visit.open("cities", /^4,442 points$/);
  assert.ok((await visit.inked("cloud")) > 4442);
  await visit.click(2, 10);
  await visit.sees("#cost", /Opened \d+ blocks and compared [\d,]+ points. Exact/);
  const point = await visit.origin();
  await visit.seesList(await nearestIds("cities", { point, k: 10 }));

  const where = "population > 5e6";
  const large = await nearestIds("cities", { point, k: 10, where });
  await visit.enter("#filter", where);
  await visit.sees("#counts", `${await countIn("cities", { where })} matching points`);
  await visit.seesList(large);
  await visit.enter("#filter", "populace > 1");
  await visit.sees("#filter-error", "populace");
  await visit.seesList(large);
  await visit.page.fill("#filter", "");
  await visit.sees("#counts", /^4,442 points$/);

  await visit.enter("#origin", PARIS.id);
  await visit.seesList(await nearestIds("cities", { near_id: PARIS.id, k: 10 }));
  await visit.page.press("#origin", "Escape");
  await visit.seesNo("#answer");
}

async function streamsVisiblyFromTheWholeWorld(visit) {
  await visit.open("cities?view=0,0,360&stream=1");
  await visit.enter("#origin", "51.4, 7.1");
  await visit.page.waitForFunction(() => {
    if (document.querySelectorAll("#results li").length < 12) return false;
    document.getElementById("stop").click(); // From here, so that a slow machine cannot let the stream run out.
    return true;
  });
  const k = Number((await visit.sees("#headline", "Stopped at")).match(/\d+/)[0]);
  await visit.seesList(await nearestIds("cities", { point: [51.4, 7.1], k }));
  await visit.view(([, , span]) => span < 30);
}

async function movesAndUndoes(visit) {
  await api("PATCH", `indexes/cities/points/${PARIS.id}`, { ttl_ms: 3_600_000 });
  const before = await stored("cities", PARIS.id);
  const [lat, lon] = PARIS.point;
  await visit.open(`cities?where=id=${PARIS.id}&view=${lon},${mercator(lat)},10`, "1 matching point");
  await visit.take("edit");
  await visit.page.mouse.move(...(await visit.spot()));
  await visit.sees("#tip", `Paris · ${PARIS.id}`);
  await visit.drag([0, 0], [20, 15]);
  await visit.sees("#toast", `Moved point ${PARIS.id}`);
  const after = await stored("cities", PARIS.id);
  assertClose([mercator(after.point[0]), after.point[1]], [mercator(lat) + 1.5, lon + 2], 0.03);
  assert.ok(before.expires_at > 0 && before.fields.name === "Paris");
  assert.deepEqual({ ...after, point: PARIS.point }, before);
  await visit.page.click("#undo");
  await visit.sees("#toast", "back");
  assert.deepEqual(await stored("cities", PARIS.id), before);
}

async function addsAndDeletesHostileText(visit) {
  const { page } = visit;
  await api("PUT", "indexes/notes", { dimension: 2, ids: "text", fields: [{ name: "note", type: "text" }] });
  await visit.open(`notes?${PLANE}`);
  await visit.sees("#notice", "This index is empty");
  await visit.take("add");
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
  assertClose(added.point, [0, 0], 0.2);
  assert.deepEqual(added.fields, { note: `<b>${HOSTILE}` });

  await add(20, "a usurper");
  await visit.sees("#point-error", "Another point has this id");
  assert.deepEqual(await stored("notes", HOSTILE), added);

  await visit.take("search");
  await page.press("#surface", "Enter");
  await visit.seesList([HOSTILE]);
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

async function countsInShapesAndWatchesZones(visit) {
  const lattice = Array.from({ length: 49 }, (_, at) => [10 * (at % 7) - 30, 10 * Math.floor(at / 7) - 30]);
  await makeIndex("yard", lattice);
  await visit.open(`yard?${PLANE}&layers=live&from=31,31&k=1`, "Live: 49 points");
  await visit.take("circle");
  await visit.drag([0, 0], [17, 0]);
  await visit.sees("#tally-title", "9 points in the circle");
  await visit.sees("#tally-note", "Enters and exits appear here");
  await moveTo("yard", 24, [31, 32]);
  await visit.sees("#crossings .exit", "24 left the shape");
  await visit.sees("#tally-title", "8 points in the circle");
  await visit.seesList(["24"]);

  await visit.take("polygon");
  for (const corner of ["-35,-35", "-2,-35", "-35,-2", "-35,-35"]) await visit.click(...corner.split(",").map(Number));
  await visit.sees("#tally-title", "6 points in the polygon");
  await visit.enter("#zone-id", HOSTILE);
  await visit.sees("#tally-title", "1 zone in yard-zones");
  await visit.sees("#zone-list li", `${HOSTILE}6`);
  assert.equal((await api("GET", "indexes/yard-zones/locate?point=-30,-10")).results[0].id, HOSTILE);
  await moveTo("yard", 24, [-25, -25]);
  await visit.sees("#crossings .enter", `24 entered ${HOSTILE}`);
  await visit.sees("#zone-list li", `${HOSTILE}7`);
  await visit.seesList(["48"]);

  await visit.open(`yard-zones?${PLANE}`, null);
  await visit.sees("#zone-list li", HOSTILE);
  await visit.seesInk("marks", [-25, -25]);
  await visit.seesInk("marks", [-10, -10], false);
}

async function bringsBackALinkAndGoesBack(visit) {
  const { page } = visit;
  const point = [35, 139];
  await visit.open("cities");
  await visit.take("search");
  await visit.enter("#origin", point.join());
  await visit.enter("#k", "3");
  await visit.switchLayer("heat");
  await visit.sees("#counts", "in a cell");
  await visit.seesList(await nearestIds("cities", { point, k: 3 }));
  const where = "country != 'JP' and name != 'a&b=#%'";
  const abroad = await nearestIds("cities", { point, k: 3, where });
  await visit.enter("#filter", where);
  await visit.seesList(abroad);
  const [, , span] = await visit.view(([u]) => Math.abs(u - 139) < 2);
  await page.click("#zoom-out");
  const view = await visit.view((now) => now[2] > 1.5 * span);

  await page.reload();
  await visit.seesList(abroad);
  await visit.sees("#counts", "in a cell");
  assert.equal(await page.inputValue("#filter"), where);
  await page.click("#zoom-in");
  assertClose(await visit.view((now) => now[2] < view[2]), [view[0], view[1], span], span / 100);

  await page.evaluate("history.back()");
  await visit.seesList(await nearestIds("cities", { point, k: 3 }));
  await eventually(async () => assert.equal(await page.inputValue("#filter"), ""));
}

module.exports = {
  searchesAndFilters,
  streamsVisiblyFromTheWholeWorld,
  movesAndUndoes,
  addsAndDeletesHostileText,
  countsInShapesAndWatchesZones,
  bringsBackALinkAndGoesBack,
};
