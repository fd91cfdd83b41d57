import assert from "node:assert/strict";
import { test } from "node:test";
import { bothWays, view } from "./support/browser.js";
import { serveFiles } from "./support/server.js";
import { MS, repeat, sampled, shop } from "./support/traces.js";
import { assertNear, eventually } from "./support/viewer.js";

const STACKS = "main;parse;lex 20\nmain;parse 5\nmain;render;lex 10\nmain;render 65\n";

/** Waits for the graph to show these frames, each as its name and the percentage of the width at which it starts. */
function hasFrames(viewer, ...rows) {
  return eventually(async () => {
    const labels = await viewer.labels();
    const heights = [...new Set(labels.map(({ y }) => y))].sort((a, b) => a - b);
    const percent = (x) => Math.round((x - 12) / 12.64);
    const shown = heights.map((height) =>
      labels
        .filter(({ y }) => y === height)
        .map(({ text, x }) => `${text} ${percent(x)}`)
        .join(", "),
    );
    assert.deepEqual(shown, rows);
  });
}

test("samples without times open as a left-heavy flame graph that zooms", (t) =>
  view(t, STACKS, async (viewer) => {
    await viewer.shows("#toolbar", /4 stacks without times\s+Flame graph\s+Sandwich\s+Bottom-up/);
    const whole = ["all 0", "main 0", "render 0, parse 75", "lex 0, lex 75"];
    await hasFrames(viewer, ...whole);
    await viewer.clickLabel("parse");
    await hasFrames(viewer, "all 0", "main 0", "parse 0", "lex 0");
    await viewer.hoverLabel("parse");
    await viewer.shows("#tooltip", /^parse\s+25 \(25\.0%\), self 5 \(5\.0%\)/);
    await viewer.press("Reset zoom");
    await hasFrames(viewer, ...whole);
  }));

test("keys move among frames and zoom", (t) =>
  view(t, STACKS, async (viewer) => {
    await viewer.type("ArrowDown", "ArrowDown", "ArrowRight");
    await viewer.shows("#tooltip", /^parse/);
    await viewer.type("Enter");
    await viewer.noLabel("render");
    await viewer.type("0");
    await viewer.label("render");

    await viewer.hoverLabel("parse");
    await viewer.type("w", "w");
    await hasFrames(viewer, "all 0", "main 0", "parse 0", "lex 0");
    await viewer.type("s");
    await viewer.label("render");
  }));

test("zooming in brings the frames that were too thin to send", (t) =>
  view(
    t,
    "main;big 1000000\nmain;small;rest 20000\nmain;small;tiny;rest 270\nmain;small;tiny;atom 30\n",
    async (viewer) => {
      await viewer.type("ArrowDown", "ArrowDown", "ArrowRight", "Enter");
      await viewer.label("small");
      await viewer.page.waitForSelector("#flame > .graph[aria-busy=false]");
      await viewer.page.mouse.click(1262, (await viewer.label("rest")).y);
      await hasFrames(viewer, "all 0", "main 0", "small 0", "tiny 0", "rest 0, atom 90");
    },
  ));

test("a search dims the other frames and gives its share", (t) =>
  view(t, STACKS, async (viewer) => {
    const { y } = await viewer.label("render");
    await viewer.type("Control+f");
    await viewer.page.keyboard.type("LEX");
    await viewer.shows("#flame > header:first-child", /finds 30 \(30\.0%\)/);
    assert.deepEqual([await viewer.isFilled(100, y), await viewer.isFilled(100, y + 18)], [false, true]);
  }));

test("bottom-up starts from where the weight lies", (t) =>
  view(t, STACKS, async (viewer) => {
    await viewer.type("4");
    await hasFrames(
      viewer,
      "all 0",
      "render 0, lex 65, parse 95",
      "main 0, parse 65, render 85, main 95",
      "main 65, main 85",
    );
  }));

test("the sandwich lists functions, counts recursion once, and shows callers and callees", (t) =>
  view(t, `${STACKS}main;parse;parse;parse 100\n`, async (viewer) => {
    await viewer.type("3");
    await viewer.hasRows("#sandwich", [
      ["parse", "125 (62.5%)", "105 (52.5%)"],
      ["render", "75 (37.5%)", "65 (32.5%)"],
      ["lex", "30 (15.0%)", "30 (15.0%)"],
      ["main", "200 (100.0%)", "0 (0.0%)"],
    ]);
    const fromTop = async () =>
      (await viewer.labels())
        .sort((a, b) => a.y - b.y || a.x - b.x)
        .map(({ text }) => text)
        .join(" ");
    await eventually(async () => assert.equal(await fromTop(), "main parse parse parse lex parse"));
    await viewer.press("lex");
    await eventually(async () => assert.equal(await fromTop(), "main main parse render lex lex"));
    await viewer.page.click("#sandwich th:has-text('Total') button");
    await viewer.shows("#sandwich tbody", /^main/);

    await viewer.type("2");
    await viewer.clickLabel("render");
    await viewer.type("3");
    await viewer.shows("#sandwich .chosen", /^render/);
  }));

test("samples are shown per thread or merged, for the selection or all", (t) =>
  view(
    t,
    sampled,
    async (viewer) => {
      await hasFrames(viewer, "all 0", "main 0", "draw 0, parse 60");
      await viewer.page.getByLabel("Scope").selectOption("Whole trace");
      await hasFrames(viewer, "all 0", "main 0", "parse 0, draw 50", "lex 0");
      await viewer.page.getByLabel("Threads").selectOption("Per thread");
      await viewer.label(/^thread 1/);
      assertNear((await viewer.label(/^thread 2/)).x, 12 + (1264 * 11) / 16, 1);
    },
    { fragment: `#view=flame&area=${3 * MS}..${6 * MS}` },
  ));

test("slices make flame graphs too, and the timeline stays as it was", async (t) =>
  bothWays(t, await serveFiles(t, { "shop.json": shop, "cpu.folded": STACKS }), async (viewer) => {
    await viewer.label(/no times; see the flame graph/);
    await viewer.clickLabel("decode");
    await viewer.shows("#details h2", /^decode$/);
    await viewer.type("f", "r");
    await viewer.label("10 ms in view");
    await viewer.press("Flame graph");
    await viewer.shows("#flame", /No sample with any weight lies in the selected area/);
    await viewer.page.getByLabel("Stacks of").selectOption("Slices (time)");
    await hasFrames(viewer, "all 0", "serve 0", "parse 0", "decode 0");
    await viewer.shows("#flame > header:first-child", /8 ms in all/);
    await viewer.page.getByLabel("Scope").selectOption("Whole trace");
    await viewer.shows("#flame > header:first-child", /135 ms in all/);

    await viewer.clickLabel("parse");
    await viewer.press("Find on the timeline");
    await viewer.label("10 ms in view");
    await viewer.shows("#search output", /^2 found$/);
  }));

test("a tall flame graph scrolls", (t) =>
  view(t, `${repeat(200, (i) => `f${i}`).join(";")} 1\n`, async (viewer) => {
    await viewer.hoverLabel("f0");
    await viewer.page.mouse.wheel(0, 5000);
    assert.ok((await viewer.label("f199")).y < 694);
  }));

test("samples that weigh nothing say why there is no graph", (t) =>
  view(t, "main;wait 0\n", (viewer) => viewer.shows("#flame", /No sample has any weight/)));
