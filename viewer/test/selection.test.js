import assert from "node:assert/strict";
import { test } from "node:test";
import { view } from "./support/browser.js";
import { LONG_NAME, MS, repeat, shop, slice } from "./support/traces.js";
import { assertNear } from "./support/viewer.js";

test("hover names a slice, and asks the server once", (t) =>
  view(t, shop, async (viewer) => {
    for (let round = 0; round < 2; round++) {
      await viewer.hoverLabel(/^a name/);
      await viewer.shows("#tooltip", new RegExp(`^${LONG_NAME}\\s+10 ms$`));
      await viewer.page.mouse.move(700, 600);
      await viewer.hides("#tooltip");
    }
    assert.equal(viewer.requests.filter((url) => url.endsWith("brief=true")).length, 1);
    await viewer.hoverLabel("vacuum");
    await viewer.shows("#tooltip", /20 ms, unfinished/);
  }));

test("hover counts the slices that share a pixel", (t) => {
  const traceEvents = [
    slice("all", 0, 1e6),
    ...repeat(5, (i) => slice(`part ${i}`, 500_000 + 10 * i, i === 2 ? 9 : 1)),
  ];
  return view(t, { traceEvents }, async (viewer) => {
    await viewer.page.mouse.move((await viewer.ruler()).x(500 * MS), (await viewer.label("all")).y + 18);
    await viewer.shows("#tooltip", /^part 2\s+9 µs\s*and 4 more$/);
  });
});

test("a click shows details, F frames the slice, and Esc clears it", (t) =>
  view(t, shop, async (viewer) => {
    const { y } = await viewer.label("render");
    const { x } = await viewer.ruler();
    await viewer.page.mouse.click(x(25 * MS), y);
    await viewer.shows("#details h2", /^parse$/);
    const facts =
      /Start\s+10 ms.*Duration\s+20 ms\s+Self time\s+12 ms.*Kind\s+host\s+Category\s+http\s+Track\s+main\s*shop/s;
    await viewer.shows("#details", facts);
    await viewer.shows("#details .code", /path\s+\/cart\s+sizes\s+\[1,2\]/);
    await viewer.settled();
    assert.ok(Math.max(...(await viewer.pixel(x(10 * MS), y))) < 60, "the selection is outlined");

    await viewer.page.keyboard.press("f");
    const framed = await viewer.restingRuler();
    assertNear(framed.x(10 * MS), 335, 2);
    assertNear(framed.x(30 * MS), 1157, 2);
    await viewer.page.keyboard.press("Escape");
    await viewer.hides("#details");
  }));

test("links lead to the parent and along flows, unfolding what hides them", (t) =>
  view(t, shop, async (viewer) => {
    await viewer.clickLabel("shop");
    await viewer.noLabel("render");
    await viewer.clickLabel("query");
    await viewer.shows("#details", /Flow from\s+render/);
    await viewer.press("render");
    await viewer.shows("#details", /^render.*Flow to\s+query/s);
    await viewer.label("render");
    await viewer.press("serve");
    await viewer.shows("#details h2", /^serve$/);
  }));

test("a link scrolls and zooms to a slice that is out of sight", (t) => {
  const flow = { pid: 1, id: 1, cat: "rpc", name: "call" };
  const traceEvents = [
    slice("send", 0, 1e6),
    ...repeat(100, (i) => slice("idle", 0, 10, { tid: 2 + i })),
    slice("receive", 900_000, 20, { tid: 200 }),
    { ...flow, ph: "s", tid: 1, ts: 5 },
    { ...flow, ph: "f", tid: 200, ts: 900_010, bp: "e" },
  ];
  return view(t, { traceEvents }, async (viewer) => {
    await viewer.clickLabel("send");
    await viewer.press("receive");
    const { y } = await viewer.label("receive");
    assert.ok(y < (await viewer.page.locator("#details").boundingBox()).y);
  });
});

test("a sample is a tick with a stack", (t) => {
  const stackFrames = { 1: { name: "outer" }, 2: { name: "inner", parent: "1" } };
  const traceEvents = repeat(5, (i) => ({
    ph: "P",
    pid: 1,
    tid: 1,
    name: "cpu",
    ts: 1000 * i,
    sf: i === 3 ? "2" : "1",
  }));
  return view(t, { traceEvents, stackFrames }, async (viewer) => {
    const { x } = await viewer.ruler();
    const { y } = await viewer.label(/^thread/i);
    assert.deepEqual(
      [await viewer.isFilled(x(3 * MS), y), await viewer.isFilled(x(2.6 * MS), y)],
      [true, false],
    );
    await viewer.page.mouse.click(x(3 * MS), y);
    await viewer.shows("#tooltip", /^inner/);
    await viewer.shows("#details", /Time\s+3 ms.*0\s+inner\s+1\s+outer/s);
  });
});
