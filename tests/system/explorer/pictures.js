// The picture and the words say what is so, or that they are out of date.
/* global document */
"use strict";

const assert = require("node:assert/strict");
const { api, assertClose, countIn, eventually, makeIndex, moveTo, nearestIds, setting } = require("./api.js");
const { PLANE } = require("./visit.js");

async function goesOnAcrossTheMeridian(visit) {
  const places = [177, 179, -179, -177].map((lon) => [0, lon]);
  await makeIndex("fiji", places, { metric: "geo" });
  await visit.open("fiji", "4 points");
  await visit.view(([u, , span]) => Math.abs(u) === 180 && span < 10);

  await visit.open("fiji?view=180,0,10&k=2");
  await visit.take("search");
  for (const right of [-30, -10, 10, 30]) await visit.seesInk("cloud", [right, 0]);
  await visit.click(4, 0);
  await visit.seesList(["2", "1"]);
  assertClose(await visit.origin(), [0, -179.6], 0.03);
  await visit.page.click("#fit-search");
  await visit.view(([u, , span]) => Math.abs(u) > 179 && span < 4);

  await visit.open("fiji?view=180,0,10");
  await visit.take("polygon");
  for (const corner of ["-20,-9", "35,-9", "35,9", "-20,9", "-20,9"])
    await visit.click(...corner.split(",").map(Number));
  await visit.sees("#tally-title", "3 points in the polygon");
}

/** The first spot is on Viti Levu, and the second at sea. */
async function drawsLandUnderAMap(visit) {
  await visit.open("cities?view=180,-18.1,10");
  await visit.sees("#credit", "Natural Earth");
  await eventually(async () => assert.equal(await visit.inked("ground", [-21, 0]), 144));
  assert.ok((await visit.inked("ground", [-5, -15])) < 30);
}

async function namesAMissingIndex(visit) {
  await visit.open("absent", null);
  await visit.sees("#notice", "There is no index named absent");
  await makeIndex("absent", [[1, 1]]);
  await visit.sees("#counts", "1 point");
  await api("DELETE", "indexes/absent");
  await visit.sees("#notice", "There is no index named absent");
  await visit.seesInk("cloud", null, false);
}

async function noticesAReloadOfAsManyPoints(visit) {
  await makeIndex("reloaded", [[10, 10]]);
  await visit.open(`reloaded?${PLANE}`);
  await visit.seesInk("cloud", [10, 10]);
  await makeIndex("reloaded-next", [[-20, 10]]);
  await api("POST", "indexes/reloaded-next/rename", { to: "reloaded", replace: true });
  await visit.seesInk("cloud", [-20, 10]);
  await moveTo("reloaded", 0, [20, -20]);
  await visit.seesInk("cloud", [20, -20]);
  await visit.seesInk("cloud", [-20, 10], false);
}

async function showsNoAnswerToAnOldQuestion(visit) {
  const point = [43, 0]; // Far from Paris, which another visit moves.
  await visit.open(`cities?from=${point}`);
  await visit.seesList(await nearestIds("cities", { point, k: 10 }));
  const slow = visit.proxy.impose("delay", /nearest .*'FR'/);
  await visit.enter("#filter", "country = 'FR'");
  await slow.met;
  await visit.sees("#headline", "Searching…");
  await visit.sees("#progress", "");
  await visit.seesList([]);

  const spanish = await nearestIds("cities", { point, k: 10, where: "country = 'ES'" });
  await visit.enter("#filter", "country = 'ES'");
  await visit.seesList(spanish);
  slow.lift();
  await visit.seesNo("#progress");
  await visit.seesList(spanish);
}

async function tellsTrueFigures(visit) {
  await visit.open("cities?from=-45,-125");
  await visit.sees("#dimension", "unknown");
  await visit.enter("#k", "0");
  await visit.sees("#k-error", "It is still 10");

  await visit.open("crowd?from=636615.25,849196.5&k=5000&layers=none");
  const query = { point: [636615.25, 849196.5], k: 5000, select: ["stats", "blocks"] };
  const { stats, results } = await api("POST", "indexes/crowd/nearest", query);
  await visit.sees("#cost", `From 636615.25, 849196.5. Opened ${stats.blocks_examined.toLocaleString("en")} blocks`);
  await visit.page.click("#more");
  await visit.seesList(results.slice(0, 400).map(({ id }) => id));

  const sparse = { ...query, where: "mark = 1" };
  await visit.open(`crowd?from=636615.25,849196.5&where=${sparse.where}&k=5000&layers=none`, "matching");
  const wide = await api("POST", "indexes/crowd/nearest", sparse);
  assert.ok(wide.blocks.length === 1024 && wide.stats.blocks_examined > 1024);
  await visit.sees("#cost", `Opened ${wide.stats.blocks_examined.toLocaleString("en")} blocks`);
}

/** The crowd is 1,000 wide, and has a lone point 40,000 off on each side. */
async function fitsOutliersAndCountsCells(visit) {
  await visit.open("crowd", /^Sample/);
  await visit.page.click("#fit");
  await visit.view(([u, v, span]) => span > 80_000 && Math.hypot(u - 636_500, v - 849_500) < 100);
  await visit.open(
    "crowd?view=636500,849500,100000&layers=heat",
    `${(await countIn("crowd")).toLocaleString("en")} points`,
  );
  await visit.sees("#counts", /up to \d+,\d+ in a cell/);
  await visit.seesInk("cloud", [40, 0]);
}

async function followsASampleOfACrowdAndAllOfAPart(visit) {
  await visit.open("crowd?view=636500,849500,2000&layers=live", /^Live: [\d,]+ of [\d,]+ points.*Zoom in/);
  const { parameters } = JSON.parse(visit.proxy.requests.findLast((text) => /crowd\/watch/.test(text)).match(/{.*/)[0]);
  const [followed] = parameters[0].slice(10);
  assert.ok(parameters[0].length > 500 && parameters[0].length <= 1024);
  await visit.seesInk("marks", [40, 10], false);
  await moveTo("crowd", followed, [637_300, 849_700]);
  await visit.seesInk("marks", [40, 10]);

  await visit.open("crowd?view=637300,849700,100&layers=live", "Live: 1 point in and near the view");
  await moveTo("crowd", 5, [637_310, 849_710]);
  await visit.sees("#counts", "Live: 2 points");
}

async function keepsFocusInALiveListAndSaysWhenStale(visit) {
  const stem = "a-very-long-prefix-that-all-of-these-ids-have-in-common-";
  await api("PUT", "indexes/fleet", { dimension: 2, ids: "text" });
  await api("POST", "indexes/fleet/points", { rows: [1, 2, 3].map((x) => ({ id: stem + x, point: [10 * x, 0] })) });
  const ranked = (...order) => visit.seesList(order.map((x) => stem + x));
  await visit.open(`fleet?${PLANE}&layers=live&from=0,0`, "Live: 3 points");
  await ranked(1, 2, 3);
  const isCut = () => [...document.querySelectorAll("#results *")].some((each) => each.scrollWidth > each.clientWidth);
  assert.equal(await visit.page.evaluate(isCut), false);
  await visit.page.focus("#results li:first-child button");
  const asked = visit.proxy.requests.length;
  await moveTo("fleet", stem + 1, [40, 0]);
  await ranked(2, 3, 1);
  assert.equal(await visit.page.evaluate(() => document.activeElement.querySelector(".id").textContent), stem + 1);
  assert.ok(!visit.proxy.requests.slice(asked).some((text) => /nearest|watch/.test(text)));

  const thaw = visit.proxy.freeze();
  await moveTo("fleet", stem + 3, [5, 0]);
  await visit.sees("#stale", "Live is stale");
  thaw();
  await ranked(3, 2, 1);
  await visit.seesNo("#stale");

  const loss = visit.proxy.impose("lose", /watch/); // The server answers, but its watches do not.
  visit.proxy.switchTo(setting.public);
  await visit.sees("#stale", "Live has stopped");
  await moveTo("fleet", stem + 1, [1, 0]);
  loss.lift();
  await ranked(1, 3, 2);
  await visit.seesNo("#stale");
}

/** Points this far apart lie in different blocks, so the server lists them in the true order. */
async function drawsTheCurveInTheIndexsOrder(visit) {
  await visit.open("cities?view=0,0,300", "4,442 points");
  const withoutCurve = await visit.inked("marks");
  await visit.switchLayer("curve");
  assert.ok((await visit.inked("marks")) > withoutCurve + 3000);
  const listing = await (await fetch(`${setting.public}/v1/indexes/cities/range?sample=120&select=point`)).text();
  const lines = listing.trim().split("\n");
  const points = lines.slice(0, -1).map((line) => JSON.parse(line).point);
  const order = async (given) => (await import("/geometry/morton.js")).inMortonOrder(given, { geo: true });
  assert.ok(points.length > 100);
  assert.deepEqual(await visit.page.evaluate(order, [...points].sort()), points);
}

async function projectsVectors(visit) {
  await visit.open("vectors?k=150", "2,000 points");
  await visit.take("search");
  const names = await visit.page.locator("#across option").allTextContents();
  const shares = names.map((name) => parseFloat(name.split("·")[1]));
  assertClose(shares, [90, 10, 0], 1.5);
  await visit.click(0, 0);
  const id = (await visit.sees("#cost", "From point")).match(/\d+/)[0];
  await visit.seesList(await nearestIds("vectors", { near_id: id, k: 150 }));
  assertClose([parseFloat(await visit.sees("#dimension", "±"))], [2], 0.5);
  await visit.open("vectors?axes=5,7,1");
  await eventually(async () => assert.equal(await visit.page.inputValue("#up"), "7"));
}

async function survivesAMalformedAddress(visit) {
  const nonsense = ["view=1,x&k=-1&from=,&polygon=1,2,3&axes=9,9,9", "view=1e150,1e150,1e-320&circle=999,1e99,1e99"];
  for (const query of [...nonsense, "view=0,0,1e150&polygon=0,1e99,1,2,3,-1e99&layers=live,heat&zones=%"])
    for (const name of ["cities", "vectors"]) await visit.open(`${name}?${query}`);
  await visit.open("cities?from=1,2,3");
  await visit.sees("#headline", "No answer");
  await visit.open("cities?where=nonsense", null);
  await visit.sees("#notice", "This cannot be drawn");
}

module.exports = {
  goesOnAcrossTheMeridian,
  drawsLandUnderAMap,
  namesAMissingIndex,
  noticesAReloadOfAsManyPoints,
  showsNoAnswerToAnOldQuestion,
  tellsTrueFigures,
  fitsOutliersAndCountsCells,
  followsASampleOfACrowdAndAllOfAPart,
  keepsFocusInALiveListAndSaysWhenStale,
  drawsTheCurveInTheIndexsOrder,
  projectsVectors,
  survivesAMalformedAddress,
};
