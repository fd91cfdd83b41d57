import assert from "node:assert/strict";
import { test } from "node:test";
import { REFUSED, visit } from "./support/browser.js";
import { startProxy } from "./support/proxy.js";
import { serveTrace } from "./support/server.js";
import { MS, shop } from "./support/traces.js";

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
    assert.equal(tileRequests(), 1, "the first screen is one request");

    const whole = await viewer.ruler();
    await viewer.page.mouse.move(whole.x(60 * MS), 600);
    for (let i = 0; i < 12; i++) await viewer.wheelWith("Control", 0, -100);
    await viewer.noLabel("decode");
    assert.equal(await viewer.page.getAttribute("#plot", "aria-busy"), "true");
    assert.ok(await viewer.isFilled(1000, (await viewer.label("render")).y));
    assert.equal(tileRequests(), 2);
    open();
    await viewer.settled();
    assert.equal(tileRequests(), 3);

    await viewer.page.keyboard.press("0");
    await viewer.label("decode");
    assert.equal(tileRequests(), 3, "the first screen is cached");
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
      proxy.mend();
      await viewer.hides("#notice");
      await viewer.settled();
    },
    { expectedErrors: REFUSED },
  ));
