import assert from "node:assert/strict";
import { test } from "node:test";
import { visit } from "./support/browser.js";
import { startProxy } from "./support/proxy.js";
import { serveFiles } from "./support/server.js";
import { repeat, shop } from "./support/traces.js";
import { assertNear, eventually } from "./support/viewer.js";

const STACKS = "main;parse;lex 20\nmain;parse 5\nmain;render 75\n";
const GRAPH_WIDTH = 1260;

async function viewFiles(t, files, body, options) {
  await visit(await serveFiles(t, files), async (viewer) => body(await viewer.drawn()), options);
}

const inGraph = ({ page }, selector) => page.frameLocator("#flame iframe").locator(selector);

/** A function's box, found by its tooltip. */
function box(viewer, name) {
  return inGraph(viewer, "#frames > g").filter({ hasText: `${name} (` });
}

function hasShare(viewer, name, share) {
  return eventually(async () =>
    assertNear((await box(viewer, name).locator("rect").boundingBox()).width, share * GRAPH_WIDTH, 2),
  );
}

function says(viewer, selector, text) {
  return eventually(async () => assert.equal((await inGraph(viewer, selector).textContent()).trim(), text));
}

function answerPrompt({ page }, text) {
  page.once("dialog", (dialog) => dialog.accept(text));
}

test("samples without times open as a flame graph that zooms, behind a proxy", async (t) => {
  const proxy = await startProxy(t, await serveFiles(t, { "cpu.folded": STACKS }));
  await visit(proxy.url, async (viewer) => {
    await viewer.drawn();
    await viewer.hides("#timeline");
    await viewer.shows("#toolbar", /^cpu\.folded\s+3 stacks without times\s+Reset zoom\s+Search$/);
    await hasShare(viewer, "lex", 0.2);

    await box(viewer, "parse").click();
    await hasShare(viewer, "lex", 0.8);
    assert.ok(await box(viewer, "render").isHidden());
    await box(viewer, "lex").hover();
    await says(viewer, "#details", "Function: lex (20 samples, 20.00%)");

    await viewer.press("Reset zoom");
    await hasShare(viewer, "lex", 0.2);
  });
});

test("the flame graph is searched by key or by button", (t) =>
  viewFiles(t, { "cpu.folded": STACKS }, async (viewer) => {
    const fill = () => box(viewer, "lex").locator("rect").getAttribute("fill");
    const plain = await fill();
    answerPrompt(viewer, "^le");
    await viewer.page.keyboard.press("Control+f");
    await says(viewer, "#matched", "Matched: 20.0%");
    assert.notEqual(await fill(), plain);

    await viewer.press("Reset search");
    assert.equal(await fill(), plain);
    answerPrompt(viewer, "render");
    await viewer.press("Search");
    await says(viewer, "#matched", "Matched: 75.0%");
  }));

test("a tall flame graph opens at its root, and scrolls", (t) =>
  viewFiles(t, { "deep.folded": `${repeat(200, (i) => `f${i}`).join(";")} 1\n` }, async (viewer) => {
    const isOnScreen = async (name) => {
      const { y } = await box(viewer, name).boundingBox();
      return y > 38 && y < 680;
    };
    assert.ok(await isOnScreen("f0"));
    await viewer.page.keyboard.press("PageUp");
    await eventually(async () => assert.ok(!(await isOnScreen("f0"))));
    await viewer.page.mouse.move(600, 300);
    // One turn can be lost to the key's smooth scrolling.
    await eventually(async () => {
      await viewer.page.mouse.wheel(0, -5000);
      assert.ok(await isOnScreen("f199"));
    });
  }));

test("a button switches between timeline and flame graph, and each stays as it was", (t) =>
  viewFiles(t, { "shop.json": shop, "cpu.folded": STACKS }, async (viewer) => {
    await viewer.label(/no times; see the flame graph/);
    await viewer.clickLabel("render");
    await viewer.shows("#details h2", /^render$/);
    await viewer.page.keyboard.press("f");
    const { perPixel } = await viewer.restingRuler();
    assert.ok(!viewer.requests.some((url) => url.includes("flame.svg")));

    await viewer.press("Flame graph");
    await box(viewer, "parse").click();
    await hasShare(viewer, "lex", 0.8);
    for (const part of ["#timeline", "#details", "#hints"]) await viewer.hides(part);
    await viewer.page.click("#title");
    await viewer.page.keyboard.press("0");

    await viewer.press("Timeline");
    await viewer.hides("#flame");
    await viewer.shows("#details h2", /^render$/);
    assert.equal((await viewer.restingRuler()).perPixel, perPixel);
    await viewer.hold("s", (ruler) => ruler.perPixel > perPixel);

    await viewer.press("Flame graph");
    await hasShare(viewer, "lex", 0.8);
  }));

test("a flame graph that fails, or arrives while hidden, is there when shown again", async (t) => {
  const proxy = await startProxy(t, await serveFiles(t, { "shop.json": shop, "cpu.folded": STACKS }));
  await visit(proxy.url, async (viewer) => {
    await viewer.drawn();
    proxy.cut();
    await viewer.press("Flame graph");
    await viewer.shows("#flame", /no answer/);
    await viewer.press("Timeline");

    let open;
    proxy.gate = new Promise((resolve) => (open = resolve));
    proxy.mend();
    await viewer.press("Flame graph");
    await viewer.press("Timeline");
    open();
    await viewer.page.waitForSelector("#flame[aria-busy=false]", { state: "attached" });
    await viewer.settled();
    await viewer.press("Flame graph");
    await hasShare(viewer, "lex", 0.2);
    assert.equal((await box(viewer, "lex").locator("text").textContent()).trim(), "lex");
  });
});

test("a trace whose events all have times offers no flame graph", (t) =>
  viewFiles(t, { "shop.json": shop }, (viewer) => viewer.shows("#commands", /Unfold all$/)));

test("samples that weigh nothing say why there is no graph", (t) =>
  viewFiles(t, { "idle.folded": "main;wait 0\n" }, (viewer) => viewer.shows("#flame", /^No flame.*weight/), {
    expectedErrors: /status of 404/,
  }));

test("markup in the flame graph stays text", (t) => {
  const names = [
    "<script>top.ran=1</script>",
    '"><img src=x onerror=top.ran=1>',
    "</title><set onbegin='top.ran=1'/>",
    "]]><!-- &lt",
  ];
  const stacks = names.map((name) => `main;${name} 1\n`).join("");
  return viewFiles(t, { '"><svg onload="top.ran=1">.folded': stacks }, async (viewer) => {
    for (const name of names) {
      await box(viewer, name).click();
      await hasShare(viewer, name, 1);
      await box(viewer, name).hover();
      await says(viewer, "#details", `Function: ${name} (1 samples, 25.00%)`);
      await viewer.press("Reset zoom");
    }
    assert.equal(await inGraph(viewer, "img, set, #frames script, #title *").count(), 0);
    assert.equal(await viewer.page.evaluate(() => window.ran), undefined);
  });
});
