// The JSON API as another client uses it, to set scenes and to check what the page shows and does.
"use strict";

const assert = require("node:assert/strict");
const { setTimeout: sleep } = require("node:timers/promises");

const setting = JSON.parse(process.argv[2]);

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
const countIn = async (index, query = {}) => (await api("POST", `indexes/${index}/total`, query)).count;
const moveTo = (index, id, point) => api("PATCH", `indexes/${index}/points/${id}`, { point });
const nearestIds = async (index, query) =>
  (await api("POST", `indexes/${index}/nearest`, query)).results.map(({ id }) => id);

/** An index whose ids count the points from 0. */
async function makeIndex(name, points, config = { dimension: 2 }, call = api) {
  await call("PUT", `indexes/${name}`, config);
  await call("POST", `indexes/${name}/points`, { rows: points.map((point, id) => ({ id, point })) });
}

function assertClose(actual, expected, slack) {
  const isClose = expected.every((x, at) => Math.abs(actual[at] - x) <= slack);
  assert.ok(isClose, `${actual} is not within ${slack} of ${expected}`);
}

/** Tries a check until it passes. */
async function eventually(check) {
  for (const deadline = Date.now() + 30_000; ; await sleep(80)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

module.exports = { api, apiOf, assertClose, countIn, eventually, makeIndex, moveTo, nearestIds, setting, stored };
