import assert from "node:assert/strict";
import { test } from "node:test";
import { view } from "./support/browser.js";
import { LONG_NAME, MS, repeat, shop } from "./support/traces.js";
import { assertNear, eventually, isColourful } from "./support/viewer.js";

/** From the middle of a bar to a line of it that no label reaches. */
const ABOVE_TEXT = 7;

test("slices are drawn nested, where the ruler says, with labels that fit", (t) =>
  view(t, shop, async (viewer) => {
    const { x } = await viewer.ruler();
    assertNear(x(0), 232, 1);
    assertNear(x(100 * MS), 1260, 1);
    const [serve, render, decode] = await Promise.all(
      ["serve", "render", "decode"].map((name) => viewer.label(name)),
    );
    assert.ok(serve.y < render.y && render.y < decode.y);

    const edges = [x(40 * MS) - 2, x(40 * MS) + 2, x(70 * MS) - 3, x(70 * MS) + 2];
    const filled = await Promise.all(edges.map((at) => viewer.isFilled(at, render.y - ABOVE_TEXT)));
    assert.deepEqual(filled, [false, true, true, false]);
    assert.ok(
      (await viewer.pixels(x(60 * MS) - 2, decode.y, 4)).some(isColourful),
      "a slice under a pixel shows",
    );

    const cut = await viewer.label(/^a name.*…$/);
    assert.ok(LONG_NAME.startsWith(cut.text.slice(0, -1)));
    assert.ok(cut.x + cut.width < x(52 * MS));
    await viewer.shows("#toolbar", /trace\.json\s+100 ms · 10 slices · 3 tracks/);
    await viewer.shows("#hints", /W S.*zoom/);
  }));

test("a name has one colour", (t) =>
  view(t, shop, async (viewer) => {
    const { x } = await viewer.ruler();
    const { y } = await viewer.label("render");
    const [parse, render, parseAgain] = await Promise.all(
      [29, 69, 84].map((ms) => viewer.pixel(x(ms * MS), y)),
    );
    assert.deepEqual(parseAgain, parse);
    assert.notDeepEqual(render, parse);
  }));

test("an instant is a diamond, and an unfinished slice is striped", (t) =>
  view(t, shop, async (viewer) => {
    const { x } = await viewer.ruler();
    const widthAt = async (y) => (await viewer.pixels(x(90 * MS) - 10, y, 20)).filter(isColourful).length;
    const { y } = await viewer.label("render");
    assertNear(await widthAt(y), 7, 2);
    assert.ok((await widthAt(y - 4)) <= 4);
    assert.equal(await widthAt(y - 8), 0);

    const worker = await viewer.label("vacuum");
    const shadesAt = async (ms) => new Set((await viewer.pixels(x(ms * MS), worker.y, 30)).map(String)).size;
    assert.equal(await shadesAt(60), 1);
    assert.ok((await shadesAt(90)) > 1);
  }));

test("a counter is a filled step graph that keeps spikes, with its value on hover", (t) =>
  view(t, shop, async (viewer) => {
    const { x } = await viewer.ruler();
    const { y } = await viewer.label(/^queue/);
    await viewer.label("min 10, max 100");
    const heightAt = async (at) => {
      const lines = await Promise.all(repeat(44, (i) => viewer.pixels(at - 2, y - 13 + i, 4)));
      return lines.filter((line) => line.some(isColourful)).length;
    };
    const full = await heightAt(x(50 * MS));
    assert.ok(full > 30);
    for (const [ms, value] of [
      [15, 10],
      [35, 80],
      [95, 40],
    ]) {
      assertNear(await heightAt(x(ms * MS)), (full * value) / 100, 2);
      await viewer.page.mouse.move(x(ms * MS), y);
      await viewer.shows("#tooltip", new RegExp(`^queue.*\\s+${value}$`));
    }
    await viewer.page.mouse.move(x(50 * MS) + 1, y);
    await viewer.shows("#tooltip", /min 40, max 100/);
  }));

test("the canvas is sharp at double density, and follows the colour scheme", (t) =>
  view(
    t,
    shop,
    async (viewer) => {
      const widths = await viewer.page.$eval("#plot canvas", (canvas) => [canvas.width, canvas.clientWidth]);
      assert.equal(widths[0], 2 * widths[1]);
      const { x } = await viewer.ruler();
      const { y } = await viewer.label("decode");
      const edge = await viewer.pixels(x(12 * MS) - 3, y - ABOVE_TEXT, 6);
      assert.equal(new Set(edge.map(String)).size, 2, "an edge has no blended pixel");

      assert.ok(Math.max(...(await viewer.pixel(x(95 * MS), y))) < 50);
      await viewer.page.emulateMedia({ colorScheme: "light" });
      await eventually(async () => assert.deepEqual(await viewer.pixel(x(95 * MS), y), [255, 255, 255]));
    },
    { device: { deviceScaleFactor: 2, colorScheme: "dark" } },
  ));

test("the page is one script and one style sheet", (t) =>
  view(t, shop, async ({ requests }) => {
    const files = requests.map((url) => url.split("/").at(-1)).filter((name) => /\.(js|css)$/.test(name));
    assert.deepEqual(files.sort(), ["main.css", "main.js"]);
  }));
