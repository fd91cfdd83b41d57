// One Chromium per test file, and a fresh page per test.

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

let launched;
after(async () => (await launched)?.close());

function findChromium() {
  const candidates = process.env.PATH.split(delimiter).flatMap((folder) =>
    NAMES.map((name) => join(folder, name)),
  );
  const path = process.env.CHROMIUM ?? candidates.find(existsSync);
  assert.ok(path, "no chromium on PATH: install it, or set CHROMIUM");
  return path;
}

/**
 * Runs `body` on a page at `url`, then fails if the page asked for anything outside that URL, threw, or logged
 * an error that `expectedErrors` does not match. The other options are those of Playwright's `newContext`.
 */
export async function visit(url, body, { expectedErrors, ...options } = {}) {
  const browser = await (launched ??= chromium.launch({ executablePath: findChromium(), args: FLAGS }));
  const context = await browser.newContext({ viewport: { width: 1280, height: 720 }, ...options });
  try {
    const page = await context.newPage();
    const viewer = new Viewer(page);
    const errors = [];
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("request", (request) => viewer.requests.push(request.url()));
    page.on("pageerror", (error) => errors.push(error.stack));
    page.on("console", (message) => {
      if (message.type() === "error" && !expectedErrors?.test(message.text())) errors.push(message.text());
    });
    await page.addInitScript(recordText);
    await page.goto(url, { waitUntil: "commit" });
    try {
      await body(viewer);
    } finally {
      assert.deepEqual(errors, []);
    }
    assert.deepEqual(
      viewer.requests.filter((request) => !request.startsWith(url)),
      [],
    );
  } finally {
    await context.close();
  }
}

/** Serves `trace`, and runs `body` once its first screen is drawn. */
export async function view(t, trace, body, options) {
  await visit(await serveTrace(t, trace), async (viewer) => body(await viewer.drawn()), options);
}
