// A page in headless Chromium, which may load nothing but local files.
// NODE_PATH must lead to playwright-core.

import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";

export const require = createRequire(import.meta.url);

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"];

function findChromium() {
  const directories = process.env.PATH.split(delimiter);
  const candidates = directories.flatMap((directory) => NAMES.map((name) => join(directory, name)));
  const path = process.env.CHROMIUM ?? candidates.find(existsSync);
  if (!path) throw new Error("no chromium on PATH: install it, or set CHROMIUM");
  return path;
}

/** Prints what `body` gives, as JSON. Fails if the page threw, or asked for anything remote. */
export async function report(body) {
  const { chromium } = require("playwright-core");
  const browser = await chromium.launch({ executablePath: findChromium(), args: FLAGS });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    await page.route(/^https?:/, (route) => {
      faults.push(`asked for ${route.request().url()}`);
      return route.abort();
    });
    const result = await body(page);
    if (faults.length > 0) throw new Error(faults.join("\n"));
    console.log(JSON.stringify(result));
  } finally {
    await browser.close();
  }
}
