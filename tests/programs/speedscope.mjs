// Opens each file in the speedscope application, and prints what its Export button saves.
//
// Usage: node speedscope.mjs FILE...

import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { report, require } from "./chromium.mjs";

const APPLICATION = pathToFileURL(require.resolve("speedscope/dist/release/index.html")).href;

async function reexport(page, path) {
  await page.goto(APPLICATION);
  // It answers a file that it cannot read with an alert.
  const refused = page.waitForEvent("dialog", { timeout: 0 }).then(
    (dialog) => Promise.reject(new Error(`${path}: ${dialog.message()}`)),
    () => {},
  );
  await page.setInputFiles("input[type=file]", path);
  const saved = page.waitForEvent("download");
  const [download] = await Promise.race([
    Promise.all([saved, page.getByText("Export").click()]),
    refused,
  ]);
  return JSON.parse(readFileSync(await download.path(), "utf8"));
}

await report(async (page) => {
  const exports = [];
  for (const path of process.argv.slice(2)) exports.push(await reexport(page, path));
  return exports;
});
