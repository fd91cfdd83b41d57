import assert from "node:assert/strict";
import { test } from "node:test";
import { launchChromium } from "./support/programs.js";
import { startProxy } from "./support/proxy.js";
import { serveTrace } from "./support/server.js";
import { repeat, slice } from "./support/traces.js";
import { recordText } from "./support/viewer.js";

const PAGES = 20;
/** The timeout is long because all the pages share the machine. */
const TIMEOUT_MS = 180_000;

// Each page looks for a name of its own, which has a count of its own.
const name = (at) => `job-${String.fromCharCode(97 + at)}`;
const count = (at) => at + 2;

function shows(page, selector, text) {
  const has = ([selector, text]) => document.querySelector(selector)?.textContent === text;
  return page.waitForFunction(has, [selector, text], { polling: 200 });
}

/** Whether the timeline has a slice that is wide enough to bear this name. */
const isLabelled = (name) =>
  document.querySelector("#plot canvas").drawnText.some(({ text }) => text === name);

test("twenty pages query, search and zoom at once, and each gets its own answers", async (t) => {
  const events = (at) => repeat(count(at), (i) => slice(name(at), at * 100 + i * 4, 3));
  const url = await serveTrace(t, repeat(PAGES, events).flat());
  const browser = await launchChromium();
  t.after(() => browser.close());
  const context = await browser.newContext({ viewport: { width: 800, height: 450 } });
  context.setDefaultTimeout(TIMEOUT_MS);
  await context.addInitScript(recordText);
  const errors = [];
  context.on("weberror", (thrown) => errors.push(thrown.error().stack));
  context.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  const pages = await Promise.all(repeat(PAGES, () => context.newPage()));
  const all = (act) => Promise.all(pages.map(act));

  await all(async (page, at) => {
    // A separate port gives each page its own connections, as another browser would have.
    await page.goto((await startProxy(t, url)).url);
    await page.waitForFunction(() => document.body.dataset.state === "drawn", null, { polling: 200 });
    assert.ok(!(await page.evaluate(isLabelled, name(at))));
  });
  await all(async (page, at) => {
    const { keyboard } = page;
    await keyboard.press(":");
    await page.fill("#sql textarea", `select count(*) from slice where name = '${name(at)}'`);
    await keyboard.press("Control+Enter");
    await page.fill("#search input", name(at));
    await shows(page, "#search output", `${count(at)} found`);
    await shows(page, "#sql tbody", `${count(at)}`);
    await keyboard.press("Enter");
    await shows(page, "#details h2", name(at));
    await page.evaluate(() => document.activeElement.blur());
    await keyboard.press("f");
    await page.waitForFunction(isLabelled, name(at), { polling: 200 });
  });
  assert.deepEqual(errors, []);
});
