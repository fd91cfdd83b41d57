// One Chromium per test file. Its tests share a tab, since opening one costs more than most tests do.

import assert from "node:assert/strict";
import { after } from "node:test";
import { launchChromium } from "./programs.js";
import { startProxy } from "./proxy.js";
import { serveTrace } from "./server.js";
import { TIMEOUT_MS, recordText, Viewer } from "./viewer.js";

/** What Chromium logs when a server rejects a request. */
export const DECLINED = /^Failed to load resource: the server responded with a status of 4/;
/** What Chromium logs when a server is gone. */
export const REFUSED = /^Failed to load resource: net::/;

let launched;
let sharedPage;
after(async () => (await launched)?.close());

async function newPage(options) {
  const browser = await (launched ??= launchChromium());
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, ...options });
  page.setDefaultTimeout(TIMEOUT_MS);
  await page.addInitScript(recordText);
  return page;
}

/**
 * Runs `body` on a page at `url`, then fails if the page asked for anything outside that URL, threw, or logged
 * an error that `expectedErrors` does not match. `device` holds options for Playwright's `newPage`.
 */
export async function visit(url, body, { expectedErrors, device } = {}) {
  const page = await (device ? newPage(device) : (sharedPage ??= newPage()));
  const viewer = new Viewer(page);
  const errors = [];
  page.on("request", (request) => viewer.requests.push(request.url()));
  page.on("pageerror", (error) => errors.push(error.stack));
  page.on("console", (message) => {
    if (message.type() === "error" && !expectedErrors?.test(message.text())) errors.push(message.text());
  });
  try {
    await page.mouse.move(0, 0);
    await page.goto(url, { waitUntil: "commit" });
    await body(viewer);
  } finally {
    await (device ? page.close() : page.goto("about:blank"));
    for (const event of ["request", "pageerror", "console"]) page.removeAllListeners(event);
    // An error in the page explains a failure better than the wait that then ran out.
    assert.deepEqual(errors, []);
  }
  assert.deepEqual(
    viewer.requests.filter(
      (request) => !request.startsWith(url.split("#")[0]) && !request.startsWith("data:"),
    ),
    [],
  );
}

/** Runs `body` once the first screen at `url` is drawn; and again behind a proxy that adds a prefix. */
export async function bothWays(t, url, body, { fragment = "", ...options } = {}) {
  const ways = { directly: url, "behind a proxy": (await startProxy(t, url)).url };
  for (const [way, url] of Object.entries(ways))
    await t.test(way, (t) => visit(url + fragment, async (viewer) => body(await viewer.drawn(), t), options));
}

/** Serves `trace`, with `flags` among the options, and visits it both ways. */
export async function view(t, trace, body, { flags = [], ...options } = {}) {
  await bothWays(t, await serveTrace(t, trace, ...flags), body, options);
}
