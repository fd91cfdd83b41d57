import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { DECLINED, view, visit } from "./support/browser.js";
import { query, run, scratchDirectory, writeFiles } from "./support/server.js";
import { findPerfetto, serveSite, SPEEDSCOPE } from "./support/sites.js";
import { MS, sampled, shop, slice, training } from "./support/traces.js";
import { eventually } from "./support/viewer.js";

const PARSE = `#area=${11 * MS}..${25 * MS}&tracks=0`;

async function download(t, viewer, format) {
  const started = viewer.page.waitForEvent("download");
  await viewer.press(format);
  const file = await started;
  const path = join(await scratchDirectory(t), file.suggestedFilename());
  await file.saveAs(path);
  return path;
}

test("the selection is exported in each format", (t) =>
  view(
    t,
    shop,
    async (viewer, t) => {
      await viewer.type("Control+s");
      const names = [["decode"], ["parse"], ["serve"]];
      for (const format of ["Chrome JSON", "Perfetto", "Parquet", "speedscope"]) {
        const path = await download(t, viewer, format);
        assert.deepEqual(await query(path, "select name from slice order by name"), names, format);
        if (format !== "speedscope")
          assert.deepEqual(await query(path, "select arg(args, 'path') from slice where name = 'parse'"), [
            ["/cart"],
          ]);
      }
      for (const format of ["pprof", "Folded stacks"]) {
        const weights = await query(
          await download(t, viewer, format),
          "select name, weight from sample order by name",
        );
        assert.deepEqual(weights, [
          ["decode", 8 * MS],
          ["parse", 6 * MS],
        ]);
      }
      assert.match(
        await readFile(await download(t, viewer, "Flame graph SVG"), "utf8"),
        /<title>decode \(8,000,000 ns/,
      );
      assert.match(await readFile(await download(t, viewer, "HTML page"), "utf8"), /^<!doctype html>/);
      await viewer.shows("#export", /trace-selection\.html/);

      await viewer.page.getByLabel("What").selectOption("The whole trace");
      assert.deepEqual(
        await query(await download(t, viewer, "speedscope"), "select count(distinct name) > 3 from slice"),
        [[true]],
      );
      await viewer.shows("#export", /no place for 5 counter values, 1 flows/);
    },
    { fragment: PARSE },
  ));

test("call stacks are exported as the flame graph shows them", (t) =>
  view(
    t,
    { ...sampled, traceEvents: [...sampled.traceEvents, slice("call", 0, 5000)] },
    async (viewer, t) => {
      await viewer.page.getByLabel("Stacks of").selectOption("Slices (time)");
      await viewer.page.getByLabel("Threads").selectOption("Per thread");
      await viewer.press("Export");
      const folded = await readFile(await download(t, viewer, "Folded stacks"), "utf8");
      assert.equal(folded, "thread 1 · process 1;call 5000000\n");
    },
    { fragment: "#view=flame" },
  ));

test("an export of nothing says so", (t) =>
  view(
    t,
    shop,
    async (viewer) => {
      await viewer.press("Export");
      await viewer.press("Parquet");
      await viewer.shows("#export .error", /the selection holds no event/);
    },
    { fragment: `#area=0..${MS}&tracks=2`, expectedErrors: DECLINED },
  ));

/** Hands the selection over, and runs `check` on the other site's page. */
async function handOff(t, name, directory, check) {
  const site = await serveSite(t, directory);
  const body = async (viewer) => {
    const { page } = viewer;
    const secret = page.url().match(/[0-9a-f]{32}/)[0];
    site.heard.length = 0;
    for (const answer of ["Cancel", `Send to ${name}`]) {
      await viewer.press("Export");
      await viewer.press(`Open in ${name}`);
      await viewer.shows("#hand-off", /data to another site/);
      assert.ok(
        site.heard.length === 0 && !viewer.requests.some((url) => url.includes("export?")),
        "nothing leaves unasked",
      );
      await viewer.press(answer);
    }
    const other = await eventually(
      () =>
        page
          .context()
          .pages()
          .find((other) => other.url().startsWith(site.url)) ?? assert.fail("no window opened"),
    );
    await check(other, secret);
    if (name === "speedscope") {
      await viewer.shows("#hand-off", /Sent to speedscope\. This format has no place for/);
      await viewer.press("Done");
    }
    await viewer.hides("#hand-off");
    const known = await other.evaluate(() => {
      try {
        return [document.referrer, location.href, opener?.location.href];
      } catch {
        return [document.referrer, location.href];
      }
    });
    assert.ok(![...known, ...site.heard].join().includes(secret));
    await other.close();
  };
  await view(t, shop, body, {
    fragment: PARSE,
    flags: [`--${name.toLowerCase()}-url`, site.url],
    device: {},
  });
}

test("the real Perfetto UI gets the selection, after a warning, and never the secret", (t) =>
  handOff(t, "Perfetto", findPerfetto(), async (perfetto) => {
    await perfetto.waitForFunction(() => window.app?.trace, null, { timeout: 120_000 });
    const names = await perfetto.evaluate(async () => {
      const result = await window.app.trace.engine.query("select group_concat(name) as names from slice");
      return result.firstRow({ names: "str" }).names;
    });
    assert.equal(names, "serve,parse,decode");
  }));

test("the real speedscope gets the selection, after a warning, by a token that opens nothing else", (t) =>
  handOff(t, "speedscope", SPEEDSCOPE, async (speedscope) => {
    await speedscope.getByText("Sandwich").click();
    await speedscope.getByText("decode", { exact: true }).waitFor();
    assert.equal(await speedscope.getByText("render", { exact: true }).count(), 0);
    const file = new URLSearchParams(new URL(speedscope.url()).hash.slice(1)).get("profileURL");
    const token = file.split("/").at(-2);
    const statusOf = async (path) => (await fetch(new URL(path, file))).status;
    assert.deepEqual(
      await Promise.all(
        [file, "api/trace", `../../${token}/api/trace`, "../../api/trace", `../${"0".repeat(32)}/x`].map(
          statusOf,
        ),
      ),
      [200, 403, 403, 403, 404],
    );
  }));

test("a site that is no Perfetto, or an address that is none, is told of", (t) =>
  view(
    t,
    shop,
    async (viewer, t) => {
      await viewer.press("Export");
      await viewer.press("Open in Perfetto");
      await viewer.page.getByLabel("Address").fill("javascript:alert(1)");
      await viewer.press("Send to Perfetto");
      await viewer.shows("#hand-off .error", /must start with http/);
      await viewer.page.getByLabel("Address").fill((await serveSite(t, SPEEDSCOPE)).url);
      const opened = viewer.page.waitForEvent("popup");
      await viewer.press("Send to Perfetto");
      await viewer.shows("#hand-off", /Waiting for Perfetto/);
      await (await opened).close();
      await viewer.shows("#hand-off .error", /did not answer/);
    },
    { device: {} },
  ));

/** Opens the page that `convert` writes from a file, with no server. */
async function viewPage(t, trace, flags, body) {
  const [path] = await writeFiles(t, { "trace.json": trace });
  await run("convert", path, ...flags, "-o", `${path}.html`);
  await visit(pathToFileURL(`${path}.html`).href, async (viewer) => body(await viewer.drawn()));
}

test("a page shows the timeline and flame graph of a selection with no server", (t) =>
  viewPage(t, training, ["--step", "8"], async (viewer) => {
    await viewer.label("Step 8");
    await viewer.noLabel("gemm0");
    await viewer.clickLabel("gemm1");
    await viewer.shows("#details", /Duration\s+10 ms.*Flow from\s+launch.*stream\s+7/s);
    await viewer.type("[");
    await viewer.shows("#details", /^launch.*Parents\s+model/s);
    await viewer.type("2");
    await viewer.clickLabel("ProfilerStep#8");
    await viewer.noLabel("gemm1");
    await viewer.hoverLabel("launch");
    await viewer.shows("#tooltip", /^launch\s+5 ms/);
    assert.doesNotMatch(await viewer.page.innerText("#toolbar"), /SQL|Export|Open|Sandwich/);
  }));

for (const [name, trace] of Object.entries({ shop, training, sampled })) {
  test(`a page draws ${name} as the server does`, async (t) => {
    /** The whole trace and a part of it, then what a click finds. */
    async function look(viewer) {
      const images = [];
      for (const fragment of ["noArrows=1", `noArrows=1&time=${2.5 * MS}..${9.5 * MS}`]) {
        await viewer.goTo(fragment);
        if (fragment.includes("time")) await viewer.label("7 ms in view");
        await viewer.page.waitForSelector("#tools [aria-pressed=false]", { state: "attached" });
        await viewer.settled();
        images.push(await viewer.page.$eval("#plot canvas", (canvas) => canvas.toDataURL()));
      }
      await viewer.clickLabel({ shop: "serve", training: "launch", sampled: "draw" }[name]);
      await viewer.shows("#details[aria-busy=false]", /Duration/);
      return {
        images,
        details: (await viewer.page.innerText("#details .sections"))
          .replace(/\s*SQL id\s+\d+/, "")
          .split(/\s+/),
      };
    }
    let fromPage;
    await viewPage(t, trace, [], async (viewer) => (fromPage = await look(viewer)));
    await view(t, trace, async (viewer) => {
      const { images, details } = await look(viewer);
      assert.deepEqual(fromPage.details, details);
      assert.deepEqual(
        images.map((image, i) => image === fromPage.images[i]),
        [true, true],
      );
    });
  });
}
