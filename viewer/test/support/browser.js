// One Chromium per test file. Its tests share a tab, since opening one costs more than most tests do.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after } from "node:test";
import { chromium } from "playwright-core";
import { serveTrace } from "./server.js";
import { PATIENCE_MS, recordText, Viewer } from "./viewer.js";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
];

/** What Chromium logs when a server is gone. */
export const REFUSED = /^Failed to load resource: net::/;

let launched;
let sharedPage;
after(async () => (await launched)?.close());

function findChromium() {
  const candidates = process.env.PATH.split(delimiter).flatMap((folder) =>
    NAMES.map((name) => join(folder, name)),
  );
  const path = process.env.CHROMIUM ?? candidates.find(existsSync);
  assert.ok(path, "no chromium on PATH: install it, or set CHROMIUM");
  return path;
}

async function newPage(options) {
  const browser = await (launched ??= chromium.launch({ executablePath: findChromium(), args: FLAGS }));
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, ...options });
  page.setDefaultTimeout(PATIENCE_MS);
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
    viewer.requests.filter((request) => !request.startsWith(url)),
    [],
  );
}

/** Serves `trace`, and runs `body` once its first screen is drawn. */
export async function view(t, trace, body, options) {
  await visit(await serveTrace(t, trace), async (viewer) => body(await viewer.drawn()), options);
}
