import assert from "node:assert/strict";
import { test } from "node:test";
import { view, visit } from "./support/browser.js";
import { startProxy } from "./support/proxy.js";
import { serveTrace } from "./support/server.js";
import { repeat, slice } from "./support/traces.js";

async function assertOnScreen(viewer, name) {
  const { x, y, width } = await viewer.label(name);
  assert.ok(y < 690 && (await viewer.isFilled(x + width + 5, y)), `${name} is not on screen`);
}

test("a stack a million deep draws and scrolls to its end", (t) => {
  const depth = 1_000_000;
  const traceEvents = repeat(depth, (i) => slice(i === depth - 1 ? "deepest" : "call", i, 3 * depth - 2 * i));
  return view(t, { traceEvents }, async (viewer) => {
    await viewer.page.keyboard.press("End");
    await viewer.clickLabel("Show all 1,000,000 rows");
    await viewer.page.keyboard.press("End");
    await assertOnScreen(viewer, "deepest");
    await viewer.label("1,000,000 rows");
    await viewer.clickLabel("deepest");
    await viewer.shows("#details h2", /^deepest$/);
    await viewer.settled();
    const panel = await viewer.page.locator("#details").boundingBox();
    assert.ok((await viewer.label("deepest")).y < panel.y, "the details do not cover the selection");
  });
});

for (const [owners, key] of [
  ["threads", "tid"],
  ["processes", "pid"],
]) {
  test(`100,000 ${owners} draw and scroll to their end`, (t) => {
    const traceEvents = repeat(100_000, (i) => slice(`job ${i}`, 0, 100, { [key]: i + 1 }));
    return view(t, { traceEvents }, async (viewer) => {
      const { page } = viewer;
      await assertOnScreen(viewer, "job 0");
      assert.ok((await page.locator("*").count()) < 400);

      await page.mouse.move(700, 400);
      await page.mouse.wheel(0, 1000);
      await assertOnScreen(viewer, key === "tid" ? "job 45" : "job 25");
      const thumb = await page.locator("#scrollbar .thumb").boundingBox();
      await viewer.drag([thumb.x + 6, thumb.y + 10], [thumb.x + 6, 719]);
      await assertOnScreen(viewer, "job 99999");
      await page.keyboard.press("Home");
      await assertOnScreen(viewer, "job 0");
    });
  });
}

test("the first screen costs under 1 MB, though every pixel of it holds a slice", async (t) => {
  let seed = 1;
  const random = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
  const stack = (ts) => repeat(48, (depth) => slice(`f${random(5000)}`, ts + depth, 400 - 2 * depth));
  const traceEvents = repeat(2400, (i) => stack(895 * i + random(400))).flat();
  const proxy = await startProxy(t, await serveTrace(t, { traceEvents }));
  await visit(proxy.url, async (viewer) => {
    await viewer.drawn();
    assert.ok(await viewer.isFilled(1000, 675));
    t.diagnostic(`${proxy.bytes} bytes`);
    assert.ok(proxy.bytes < 1e6);
  });
});
