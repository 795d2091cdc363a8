// Edits that meet other writers, impatient users, and slow or lost replies.
"use strict";

const assert = require("node:assert/strict");
const { api, apiOf, assertClose, countIn, eventually, makeIndex, moveTo, setting, stored } = require("./api.js");
const { PLANE } = require("./visit.js");

const WRITES = /^(POST|PATCH) \S+\/(points|delete) /;
const positionOf = async (index, id) => (await stored(index, id)).point;

/** Makes an index whose one point is at 10, 20, and opens its card. */
async function openCard(visit, name, more = "") {
  await makeIndex(name, [[10, 20]]);
  await visit.open(`${name}?${PLANE}${more}`, "1 point");
  await visit.take("edit");
  await visit.click(10, 20);
  await visit.seesPosition([10, 20]);
}

async function keepsAnotherWritersCoordinate(visit) {
  await openCard(visit, "shared", "&layers=live");
  await moveTo("shared", 0, [-15, 20]);
  await visit.seesPosition([-15, 20]);
  await visit.seesInk("marks", [10, 22], false); // The ring was here, and the trail is not.
  await visit.typeCoordinate(1, 5);
  await moveTo("shared", 0, [-16, 21]);
  await visit.seesPosition([-16, 5]);

  const thaw = visit.proxy.freeze(); // The page does not hear of this one before the click.
  await moveTo("shared", 0, [-17, 22]);
  await visit.page.click("#save");
  thaw();
  await visit.sees("#toast", "Moved point 0 of shared.");
  assert.deepEqual(await positionOf("shared", 0), [-17, 5]);
  await visit.seesPosition([-17, 5]);

  await api("DELETE", "indexes/shared/points/0");
  await visit.seesNo("#point");
  await visit.seesInk("marks", [-17, 5], false);
}

async function takesADoubleClickAsOne(visit) {
  await openCard(visit, "twice");
  await visit.typeCoordinate(0, 11);
  await visit.page.dblclick("#save");
  await visit.sees("#toast", "Moved point 0 of twice.");
  await visit.page.dblclick("#undo");
  await visit.sees("#toast", "back");
  assert.deepEqual(await positionOf("twice", 0), [10, 20]);

  await visit.take("add");
  await visit.click(-20, 0);
  const slow = visit.proxy.impose("delay", WRITES);
  await visit.page.dblclick("#save");
  await slow.met;
  slow.lift();
  await visit.sees("#point-title", "Point 1");
  assert.equal(await countIn("twice"), 2);
}

async function undoesInTheIndexThatWasChanged(visit) {
  await makeIndex("bystander", [[-30, -30]]);
  await openCard(visit, "slow");
  const slow = visit.proxy.impose("delay", WRITES);
  await visit.drag([10, 20], [30, 0]);
  await slow.met;
  await visit.page.selectOption("#index", "bystander");
  slow.lift();
  await visit.sees("#toast", "Moved point 0 of slow.");
  assertClose(await positionOf("slow", 0), [30, 0], 0.3);
  await visit.seesNo("#point");
  await visit.page.click("#undo");
  await visit.sees("#toast", "of slow back");
  assert.deepEqual(await positionOf("slow", 0), [10, 20]);
  assert.deepEqual(await positionOf("bystander", 0), [-30, -30]);
}

async function refusesAnUndoAfterAnotherChange(visit) {
  const moveAndUndo = async (x, meanwhile, refusal) => {
    await visit.typeCoordinate(0, x);
    await visit.page.click("#save");
    await visit.sees("#toast", "Moved point 0 of raced.");
    await meanwhile();
    await visit.page.click("#undo");
    await visit.sees("#toast", refusal);
  };
  await openCard(visit, "raced");
  await moveAndUndo(11, () => moveTo("raced", 0, [1, 2]), "has been moved again");
  assert.deepEqual(await positionOf("raced", 0), [1, 2]);

  await makeIndex("successor", [[12, 2]]);
  await moveAndUndo(12, () => api("POST", "indexes/successor/rename", { to: "raced", replace: true }), "replaced");
  assert.deepEqual(await positionOf("raced", 0), [12, 2]);
}

async function overwritesNothingBetweenItsReadAndItsWrite(visit) {
  const race = async (submit, meanwhile, outcome) => {
    const slow = visit.proxy.impose("hold", WRITES);
    await submit();
    await slow.met;
    await meanwhile();
    slow.lift();
    await visit.sees(...outcome);
  };
  const save = () => visit.page.click("#save");
  const undo = () => visit.page.click("#undo");
  await openCard(visit, "narrow");
  await visit.typeCoordinate(1, 5);
  await race(save, () => moveTo("narrow", 0, [-17, 22]), ["#toast", "Moved point 0 of narrow."]);
  assert.deepEqual(await positionOf("narrow", 0), [-17, 5]);
  await race(undo, () => moveTo("narrow", 0, [1, 2]), ["#toast", "has been moved again"]);
  assert.deepEqual(await positionOf("narrow", 0), [1, 2]);

  await visit.seesPosition([1, 2]);
  await visit.typeCoordinate(1, 6);
  await save();
  await visit.sees("#toast", "Moved point 0 of narrow.");
  await makeIndex("twin", [[1, 6]]);
  await race(undo, () => api("POST", "indexes/twin/rename", { to: "narrow", replace: true }), ["#toast", "replaced"]);
  assert.deepEqual(await positionOf("narrow", 0), [1, 6]);
}

async function repeatsNothingAfterALostReply(visit) {
  const loseAndRetry = async (submit, done) => {
    const loss = visit.proxy.impose("lose", WRITES);
    await submit();
    await visit.sees("#point-error", "may have been saved");
    loss.lift();
    await submit();
    await visit.sees("#toast", done);
  };
  const save = () => visit.page.click("#save");
  await openCard(visit, "lossy");
  await visit.take("add");
  await visit.click(-20, 0);
  await loseAndRetry(save, "Added point 1 to lossy");
  assert.equal(await countIn("lossy"), 2);

  await visit.click(-30, 0);
  await visit.page.fill("#id", "77");
  await loseAndRetry(save, "Added point 77 to lossy");
  assert.equal(await countIn("lossy"), 3);

  await visit.sees("#point-title", "Point 77");
  await visit.typeCoordinate(1, 9);
  await loseAndRetry(save, "Point 77 is there already");
  assert.equal((await positionOf("lossy", 77))[1], 9);
}

async function takesAnotherIdIfTheNextIsTaken(visit) {
  await openCard(visit, "busy");
  await visit.take("add");
  await visit.click(-20, 0);
  const slow = visit.proxy.impose("hold", WRITES);
  await visit.page.click("#save");
  await slow.met;
  await api("POST", "indexes/busy/points", { rows: [{ point: [1, 1] }] });
  slow.lift();
  await visit.sees("#toast", "Added point 2 to busy");
  assert.deepEqual(await positionOf("busy", 1), [1, 1]);
}

async function keepsWhatIsTypedThroughARestartAndAToken(visit) {
  const other = apiOf(setting.guarded, setting.tokens.writer);
  await makeIndex("typed", [[10, 20]], { dimension: 2 }, other);
  await openCard(visit, "typed");
  await visit.take("add");
  await visit.click(-20, 0);
  await visit.typeCoordinate(0, 1.25);
  await visit.typeCoordinate(1, 2.5);
  visit.proxy.switchTo(setting.guarded);
  await visit.enter("#token", setting.tokens.writer);
  await visit.seesNo("#notice");
  await visit.page.click("#save");
  await visit.sees("#toast", "Added point 1 to typed");
  assert.deepEqual((await other("GET", "indexes/typed/points/1")).point, [1.25, 2.5]);
  await other("DELETE", "indexes/typed");
  visit.proxy.switchTo(setting.public);
  await eventually(async () => assert.ok((await visit.page.locator("#index option").count()) > 2));
}

module.exports = {
  keepsAnotherWritersCoordinate,
  takesADoubleClickAsOne,
  undoesInTheIndexThatWasChanged,
  refusesAnUndoAfterAnotherChange,
  overwritesNothingBetweenItsReadAndItsWrite,
  repeatsNothingAfterALostReply,
  takesAnotherIdIfTheNextIsTaken,
  keepsWhatIsTypedThroughARestartAndAToken,
};
