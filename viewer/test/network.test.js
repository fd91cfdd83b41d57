import assert from "node:assert/strict";
import { test } from "node:test";
import { REFUSED, visit } from "./support/browser.js";
import { startProxy } from "./support/proxy.js";
import { serveTrace } from "./support/server.js";
import { MS, repeat, shop, slice } from "./support/traces.js";
import { eventually, isColourful } from "./support/viewer.js";

async function viewThroughProxy(t, body, { strip, ...options } = {}) {
  const proxy = await startProxy(t, await serveTrace(t, shop), { strip });
  await visit(proxy.url, async (viewer) => body(await viewer.drawn(), proxy), options);
}

/** Zooms in on the 2 µs slice, until it is wide enough for its label. */
async function zoomToTiny(viewer) {
  await viewer.page.mouse.click((await viewer.ruler()).x(60 * MS), (await viewer.label("decode")).y);
  await viewer.shows("#details h2", /^tiny$/);
  await viewer.page.keyboard.press("f");
  await viewer.label("tiny");
}

for (const strip of [true, false]) {
  test(`the viewer works behind a proxy that ${strip ? "strips" : "keeps"} its prefix`, (t) =>
    viewThroughProxy(
      t,
      async (viewer) => {
        await viewer.hoverLabel("render");
        await viewer.shows("#tooltip", /30 ms/);
        await zoomToTiny(viewer);
        await viewer.hold("s", ({ perPixel }) => perPixel > 100);
        await viewer.clickLabel("serve");
        await viewer.shows("#details", /Duration\s+100 ms/);
      },
      { strip },
    ));
}

test("a slow server neither blanks the screen nor gets a pile of requests", (t) =>
  viewThroughProxy(t, async (viewer, proxy) => {
    let open;
    proxy.gate = new Promise((resolve) => (open = resolve));
    const tileRequests = () => viewer.requests.filter((url) => url.includes("api/tiles")).length;

    const whole = await viewer.restingRuler();
    const before = tileRequests();
    assert.ok(before <= 2, "the first screen is one request, and its surroundings another");
    await viewer.page.mouse.move(whole.x(60 * MS), 600);
    for (let i = 0; i < 12; i++) await viewer.wheelWith("Control", 0, -100);
    await viewer.noLabel("decode");
    assert.equal(await viewer.page.getAttribute("#plot", "aria-busy"), "true");
    assert.ok(await viewer.isFilled(1000, (await viewer.label("render")).y));
    assert.ok(tileRequests() <= before + 2, "one request is for the screen, and one for its surroundings");
    open();
    await viewer.settled();

    proxy.gate = new Promise((resolve) => (open = resolve));
    await viewer.page.keyboard.press("0");
    await viewer.label("decode");
    await viewer.settled();
    open();
  }));

test("a lost server is reported, and rejoined", (t) =>
  viewThroughProxy(
    t,
    async (viewer, proxy) => {
      proxy.cut();
      await viewer.clickLabel("decode");
      await viewer.shows("#details", /cannot be reached/);
      await viewer.page.keyboard.press("f");
      await viewer.shows("#notice", /cannot be reached.*Trying again/);
      proxy.restore();
      await viewer.hides("#notice");
      await viewer.settled();
    },
    { expectedErrors: REFUSED },
  ));

test("a server that is lost while nothing is asked of it is noticed, and what failed meanwhile is asked again", (t) =>
  viewThroughProxy(
    t,
    async (viewer, proxy) => {
      await viewer.settled();
      proxy.cut();
      await viewer.shows("#notice", /cannot be reached/);
      await viewer.type("2");
      await viewer.shows("#flame .failure", /cannot be reached.*Try again/s);
      proxy.restore();
      await viewer.label("all");
      await viewer.hides("#notice");
      await viewer.hides("#flame .failure");
    },
    { expectedErrors: REFUSED },
  ));

test("a pan shows slices where no tile of its zoom has arrived, even in a view that a link led to", async (t) => {
  const proxy = await startProxy(
    t,
    await serveTrace(
      t,
      repeat(5000, (i) => slice("work", 1000 * i, 1000)),
    ),
  );
  await visit(`${proxy.url}#time=${100 * MS}..${110 * MS}`, async (viewer) => {
    await viewer.drawn();
    const { y } = (await viewer.labels()).find(({ text }) => text === "work");
    // The whole trace is at level 23.
    await viewer.page.waitForFunction(() =>
      performance.getEntriesByType("resource").some(({ name }) => name.includes(".23.")),
    );
    await viewer.settled();
    let open;
    proxy.gate = new Promise((resolve) => (open = resolve));
    await viewer.page.mouse.move(700, 400);
    for (let screens = 0; screens < 10; screens++) {
      await viewer.page.mouse.wheel(3000, 0);
      await eventually(async () => assert.ok((await viewer.ruler()).timeAt(700) > (125 + 29 * screens) * MS));
      assert.ok((await viewer.pixels(230, y - 7, 1000)).filter(isColourful).length > 900);
    }
    assert.equal(await viewer.page.getAttribute("#plot", "aria-busy"), "true");
    open();
  });
});
