// Uses the explorer as a person would, and checks what it shows and does against the API. test_explorer.py runs this.
// ZNEAR_SCENES is a pattern that chooses scenes by name.
"use strict";

const assert = require("node:assert/strict");
const { chromium, firefox } = require("playwright-core");
const { setting } = require("./api.js");
const jobs = require("./jobs.js");
const { PHONE, readsOnAPhone } = require("./phone.js");
const pictures = require("./pictures.js");
const { Visit } = require("./visit.js");
const writes = require("./writes.js");

const DESK = { viewport: { width: 1060, height: 600 } };

/** A failure ends a visit, since its later scenes might fail by what it left behind. */
async function play(browser, upstream, options, scenes) {
  const visit = await Visit.start(browser, upstream, options);
  try {
    for (const [name, scene] of Object.entries(scenes)) {
      if (!new RegExp(process.env.ZNEAR_SCENES ?? "").test(name)) continue;
      console.log(name);
      await scene(visit);
      assert.deepEqual(visit.faults, []);
    }
  } finally {
    for (const fault of visit.faults) console.log(fault);
    await visit.end();
  }
}

function launch() {
  const executablePath = setting.executable;
  // This channel drives a stock Firefox by WebDriver BiDi. With no names to look up, it reaches only loopback.
  const firefoxUserPrefs = { "network.dns.disabled": true, "ui.prefersReducedMotion": 1 };
  if (setting.browser === "firefox")
    return firefox.launch({ executablePath, channel: "moz-firefox", firefoxUserPrefs });
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking"];
  return chromium.launch({ executablePath, args, chromiumSandbox: process.getuid() !== 0 });
}

async function main() {
  const browser = await launch();
  const calm = { reducedMotion: "reduce" };
  try {
    if (setting.browser === "firefox") return await play(browser, setting.public, DESK, jobs);
    await Promise.all([
      play(browser, setting.public, { ...DESK, ...calm }, { ...jobs, ...writes }),
      play(browser, setting.public, { ...DESK, ...calm }, pictures),
    ]);
    await play(browser, setting.guarded, { ...PHONE, ...calm }, { readsOnAPhone });
  } finally {
    await browser.close();
  }
}

main();
