import assert from "node:assert/strict";
import { test } from "node:test";
import { view } from "./support/browser.js";
import { MS, repeat, shop, slice } from "./support/traces.js";
import { assertNear, eventually } from "./support/viewer.js";

test("W and S zoom at the pointer, A and D pan, and 0 fits", (t) =>
  view(t, shop, async (viewer) => {
    const whole = await viewer.ruler();
    const at = Math.round(whole.x(60 * MS));
    await viewer.page.mouse.move(at, 500);

    await viewer.page.keyboard.press("w");
    assert.ok((await viewer.restingRuler()).perPixel < 0.9 * whole.perPixel, "a tap is enough to move");
    const near = await viewer.hold("w", ({ perPixel }) => perPixel < whole.perPixel / 50);
    assertNear(near.timeAt(at), whole.timeAt(at), near.perPixel);
    for (const name of ["serve", "render"]) assertNear((await viewer.label(name)).x, 228, 1);

    const later = await viewer.hold("d", ({ timeAt }) => timeAt(at) > near.timeAt(at + 300));
    assertNear(later.perPixel / near.perPixel, 1, 1e-6);
    await viewer.hold("a", ({ timeAt }) => timeAt(at) < near.timeAt(at));
    await viewer.hold("s", ({ perPixel }) => perPixel > 2 * near.perPixel);
    await viewer.page.keyboard.press("0");
    assertNear((await viewer.restingRuler()).x(60 * MS), whole.x(60 * MS), 0.01);
  }));

test("the mouse zooms with Ctrl, and pans with Shift or a sideways wheel", (t) =>
  view(t, shop, async (viewer) => {
    const { mouse } = viewer.page;
    const whole = await viewer.ruler();
    await mouse.move(700, 500);
    for (let i = 0; i < 3; i++) await viewer.wheelWith("Control", 0, -100);
    const near = await viewer.restingRuler();
    assert.ok(near.perPixel < whole.perPixel / 2);
    const time = whole.timeAt(700);
    assertNear(near.x(time), 700, 1);

    const { y } = await viewer.label("serve");
    await viewer.page.keyboard.down("Shift");
    await viewer.drag([700, y], [850, y]);
    await viewer.page.keyboard.up("Shift");
    assertNear((await viewer.restingRuler()).x(time), 850, 1);
    assert.ok(await viewer.page.locator("#drawer").isHidden(), "a pan selects nothing");
    await viewer.wheelWith("Shift", 0, 100);
    assertNear((await viewer.restingRuler()).x(time), 750, 1);
    await mouse.wheel(-60, 0);
    assertNear((await viewer.restingRuler()).x(time), 810, 1);
  }));

test("two fingers zoom", (t) =>
  view(
    t,
    shop,
    async (viewer) => {
      const whole = await viewer.ruler();
      const session = await viewer.page.context().newCDPSession(viewer.page);
      for (const [type, ...xs] of [
        ["touchStart", 600, 700],
        ["touchMove", 600, 750],
        ["touchMove", 600, 900],
        ["touchEnd"],
      ]) {
        await session.send("Input.dispatchTouchEvent", {
          type,
          touchPoints: xs.map((x, id) => ({ x, y: 500, id })),
        });
      }
      await eventually(async () => assertNear((await viewer.ruler()).x(whole.timeAt(700)), 900, 1));
    },
    { device: { hasTouch: true } },
  ));

test("zoom reaches single nanoseconds, a second into the trace", (t) => {
  const traceEvents = [slice("second", 0, 2e6), slice("blink", 1_000_000.001, 0.002)];
  return view(t, { traceEvents }, async (viewer) => {
    const { y } = await viewer.label("second");
    await viewer.page.mouse.click((await viewer.ruler()).x(1e9), y + 18);
    await viewer.shows("#details", /^blink.*Start\s+1\.000 000 001 s.*Duration\s+2 ns/s);
    await viewer.page.keyboard.press("f");
    const { step, x } = await viewer.restingRuler();
    assertNear(step, 1, 1e-3);
    await viewer.label("blink");
    const filled = await Promise.all([0.5, 1.8, 2.5, 3.5].map((ns) => viewer.isFilled(x(1e9 + ns), y + 18)));
    assert.deepEqual(filled, [false, true, true, false]);
  });
});

test("an outlying time gets a quiet note and is left out of the first view, but zooming out reaches it", (t) => {
  const epoch = 1.7e15;
  const traceEvents = [slice("stray", 0, 1), ...repeat(200, (i) => slice("work", epoch + 500 * i, 500))];
  return view(t, { traceEvents }, async (viewer) => {
    await viewer.label("100 ms in view");
    await viewer.shows("#problems", /^Notes on this trace\s*1 note\s*×$/);
    await viewer.page.mouse.move(1200, 500);
    await viewer.page.keyboard.down("Control");
    for (let i = 0; i < 90; i++) await viewer.page.mouse.wheel(0, 100);
    await viewer.page.keyboard.up("Control");
    const { x } = await viewer.restingRuler();
    await viewer.page.mouse.move(x(-epoch * 1000), (await viewer.label(/^thread/i)).y);
    await viewer.shows("#tooltip", /^stray/);
  });
});

test("tracks and processes fold", (t) =>
  view(t, shop, async (viewer) => {
    const before = await viewer.label("query");
    await viewer.clickLabel("main");
    await viewer.noLabel("render");
    await viewer.label("serve");
    assert.equal((await viewer.label("query")).y, before.y - 2 * 18);
    await viewer.clickLabel("main");
    await viewer.label("decode");

    await viewer.clickLabel("shop");
    await viewer.noLabel("serve");
    await viewer.label(/2 tracks$/);
    await viewer.label("query");

    await viewer.press("Fold processes");
    await viewer.noLabel("query");
    await viewer.press("Unfold all");
    await viewer.label("decode");
    await viewer.press("Fold tracks");
    await viewer.noLabel("decode");
    await viewer.label("query");
  }));
