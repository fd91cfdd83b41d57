import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { bothWays, visit } from "./support/browser.js";
import { run, serve, writeFiles } from "./support/server.js";
import { processName, slice, threadName } from "./support/traces.js";

const SHARED = new URL("../../../shared/traces/quirks/markup.json", import.meta.url);
const IMAGE = "<img src=x onerror=alert(1)>";
const FILE = '"><img src=x onerror=alert(1)>.json';
const OWN = [
  processName(1, `process ${IMAGE}`),
  threadName(1, 1, "</script><img src=x>"),
  slice(IMAGE, 0, 10, { cat: IMAGE, args: { [IMAGE]: IMAGE, file: IMAGE, line: "</script><!--" } }),
  slice("</script><script>alert(1)</script>", 20, 10),
];

/** Waits for the markup to show as text, and fails if it has become an element. An alert would fail `visit` too. */
async function isText(viewer, selector) {
  await viewer.shows(selector, /<img src=x onerror=alert\(1\)>/);
  assert.equal(await viewer.page.locator("img[src=x], body script").count(), 0);
}

async function inEveryPage(viewer) {
  await isText(viewer, "#title");
  await viewer.clickLabel(IMAGE);
  await isText(viewer, "#tooltip");
  await isText(viewer, "#details");
  for (const key of ["2", "4"]) {
    await viewer.type(key);
    await viewer.page.waitForSelector("#flame > .graph[aria-busy=false]");
    await viewer.hoverLabel(IMAGE);
    await isText(viewer, "#tooltip");
  }
}

for (const [name, trace] of [
  ["our own", OWN],
  ["the shared", existsSync(SHARED) && readFileSync(SHARED, "utf8")],
]) {
  test(
    `markup in ${name} trace stays text everywhere`,
    { skip: !trace && "../shared is not there" },
    async (t) => {
      const [path] = await writeFiles(t, { [FILE]: trace });
      await bothWays(t, (await serve(t, path)).url, async (viewer) => {
        await inEveryPage(viewer);
        await viewer.type("3");
        await isText(viewer, "#sandwich tbody");
        await viewer.type("1", "Control+a");
        await isText(viewer, "#area");
        await viewer.page.fill("#search input", IMAGE);
        await viewer.shows("#search output", /^1 found$/);
        await viewer.press("SQL", "#toolbar");
        await viewer.page.fill("#sql textarea", `select name as "${IMAGE}", args from slice`);
        await viewer.press("Run");
        await isText(viewer, "#sql tbody");
        await isText(viewer, "#sql thead");

        await viewer.press("Export");
        const started = viewer.page.waitForEvent("download");
        await viewer.press("Flame graph SVG");
        const file = await started;
        assert.match(file.suggestedFilename(), /^[\w-]+\.svg$/);
        assert.doesNotMatch(readFileSync(await file.path(), "utf8"), /<img|<script>alert/);
      });
      await run("convert", path, "-o", `${path}.html`);
      await visit(pathToFileURL(`${path}.html`).href, async (viewer) => inEveryPage(await viewer.drawn()));
    },
  );
}
