// Takes the figures of benches/viewer.py in a Chromium of its own, and prints them as JSON.
//
// Usage: node measure.js open|use|perfetto TRACE SECONDS BYTES
// The last two limit each wait, and the tab's memory. TRACEWELL names the binary.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { startProxy } from "../test/support/proxy.js";
import { serve } from "../test/support/server.js";
import { findPerfetto, serveSite } from "../test/support/sites.js";
import { Viewer } from "../test/support/viewer.js";
import { inChromium } from "./session.js";

const [task, trace, seconds, maxBytes] = process.argv.slice(2);
const SCREEN = { viewport: { width: 1920, height: 1080 } };
const LATENCY_MS = 100;
const HOLD_MS = 3000;
/** How much of the trace is in view during the pan. */
const PANNED_SHARE = 0.001;
/** Where across the screen each dive aims. */
const DIVES = [0.3, 0.55, 0.8];
/** Common and rare, in names and in arguments, and absent. */
const SEARCHES = ["e", "parse", "aten::", "4096", "no such text"];

/** The limit for which the browser was closed. */
let exceededLimit;

/** Samples the largest renderer's memory, private and shared, but not its code. Returns a way to its peak. */
async function watchMemory(browser, context) {
  const session = await browser.newBrowserCDPSession();
  const bytesOf = ({ id }) => {
    const status = readFileSync(`/proc/${id}/status`, "utf8");
    const sizes = [...status.matchAll(/^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)/gm)];
    return sizes.reduce((sum, [, size]) => sum + 1024 * size, 0);
  };
  let peak = 0;
  async function sample() {
    const { processInfo } = await session.send("SystemInfo.getProcessInfo");
    peak = Math.max(peak, ...processInfo.filter(({ type }) => type === "renderer").map(bytesOf));
    if (peak <= Number(maxBytes)) return peak;
    exceededLimit = `the tab passed the memory cap of ${Math.round(maxBytes / 1e6)} MB`;
    await browser.close();
  }
  // A renderer may end between being listed and being read.
  const timer = setInterval(() => sample().catch(() => {}), 200);
  context.after(() => clearInterval(timer));
  return sample;
}

/** Resolves once the frame in which `selector` first matches has been painted. */
function painted(page, selector) {
  return page.evaluate(async (selector) => {
    await new Promise((resolve) => {
      const check = () => document.querySelector(selector) && resolve();
      new MutationObserver(check).observe(document, { subtree: true, childList: true, attributes: true });
      check();
    });
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  }, selector);
}

async function open(page, context) {
  const began = performance.now();
  const { url } = await serve(context, trace);
  await page.goto(url, { waitUntil: "commit" });
  await painted(page, "body[data-state=drawn], body[data-state=failed]");
  const open_s = (performance.now() - began) / 1000;
  assert.equal(await page.getAttribute("body", "data-state"), "drawn", await page.textContent("#splash"));
  return { open_s, url };
}

/** Its files are served already, and it reads the trace from disk. Its tracks need only show; they may still be empty. */
async function perfetto(page, context, browser) {
  const [site, peak] = [await serveSite(context, findPerfetto()), await watchMemory(browser, context)];
  const began = performance.now();
  await page.goto(site.url, { waitUntil: "commit" });
  await page.locator("input.trace_file").setInputFiles(trace);
  await painted(page, ".pf-track");
  const open_s = (performance.now() - began) / 1000;
  const slices = await page.evaluate(async () => {
    const result = await window.app.trace.engine.query("select count(*) as n from slice");
    return result.firstRow({ n: 0 }).n;
  });
  return { open_s, slices, tab_bytes: await peak() };
}

async function hold(page, key) {
  await page.keyboard.down(key);
  await sleep(HOLD_MS);
  await page.keyboard.up(key);
}

/** The main thread's tasks that make a frame: script, style, layout, and drawing the canvas. */
async function zoom(viewer, browser) {
  const { page } = viewer;
  const categories = ["devtools.timeline", "disabled-by-default-devtools.timeline"];
  await browser.startTracing(page, { categories });
  for (const share of DIVES) {
    await page.mouse.move(share * SCREEN.viewport.width, 500);
    for (const key of ["w", "s"]) await hold(page, key);
    await viewer.type("0");
    await viewer.settled();
  }
  const { traceEvents } = JSON.parse(await browser.stopTracing());
  const frames = traceEvents.filter(({ name }) => name === "FireAnimationFrame");
  const isFrame = ({ name, pid, tid, ts, dur }) =>
    name === "RunTask" &&
    frames.some((frame) => frame.pid === pid && frame.tid === tid && frame.ts >= ts && frame.ts < ts + dur);
  const tasks = traceEvents.filter(isFrame);
  return { frames_s: tasks.map(({ dur }) => dur / 1e6), frames_cpu_s: tasks.map(({ tdur }) => tdur / 1e6) };
}

/** From the event that `act` causes until `selector` is busy no more, and painted. */
async function timed(page, event, selector, act) {
  const watch = await page.evaluateHandle(
    ([event, selector]) => ({
      took: new Promise((resolve) => {
        let began;
        addEventListener(event, () => (began = performance.now()), { capture: true });
        const node = document.querySelector(selector);
        const done = () => resolve((performance.now() - began) / 1000);
        new MutationObserver(
          () => node.ariaBusy === "false" && requestAnimationFrame(() => setTimeout(done)),
        ).observe(node, { attributeFilter: ["aria-busy"] });
      }),
    }),
    [event, selector],
  );
  await act();
  return watch.evaluate(({ took }) => took);
}

async function search(viewer) {
  const { page } = viewer;
  const times = [];
  for (const text of SEARCHES) {
    times.push(await timed(page, "input", "#search", () => page.fill("#search input", text)));
    await viewer.shows("#search output", /found|No match/);
    await viewer.settled();
  }
  await viewer.type("Escape", "Escape");
  return times;
}

/** Of the whole trace on all tracks, which is the most that an area can hold. */
async function summarise(viewer) {
  const times = [];
  for (let round = 0; round < 3; round++) {
    times.push(await timed(viewer.page, "keydown", "#area .content", () => viewer.type("Control+a")));
    await viewer.shows("#area header", /slices/);
    await viewer.type("Escape");
    await viewer.settled();
  }
  return times;
}

/** Runs in the page. Notes for each frame whether no track has any colour, and where the overview says that the view is. */
function watchFrames() {
  const canvas = document.querySelector("#plot canvas");
  const { style } = document.querySelector("#overview .lens");
  const strip = new OffscreenCanvas(64, canvas.height).getContext("2d", { willReadFrequently: true });
  const watch = {
    frames: [],
    isEmpty() {
      // Without the headers and the ruler.
      strip.drawImage(canvas, 240, 28, canvas.width - 250, canvas.height, 0, 0, 64, canvas.height);
      const { data } = strip.getImageData(0, 0, 64, canvas.height);
      for (let at = 0; at < data.length; at += 4)
        if (Math.abs(data[at] - data[at + 1]) + Math.abs(data[at + 1] - data[at + 2]) > 28) return false;
      return true;
    },
  };
  const note = () => watch.frames.push({ isEmpty: watch.isEmpty(), share: parseFloat(style.left) / 100 });
  // The timeline says after each frame whether it is busy.
  new MutationObserver(note).observe(canvas.parentElement, { attributeFilter: ["aria-busy"] });
  return watch;
}

/** Holds D, and then flings the view back by two screens a turn. An empty frame counts unless those times hold nothing. */
async function pan(viewer, context, url) {
  const { page } = viewer;
  const proxy = await startProxy(context, url);
  proxy.delay = LATENCY_MS;
  const { duration } = await (await fetch(`${url}api/trace`)).json();
  const from = (share) =>
    `time=${[share, share + PANNED_SHARE].map((fraction) => Math.round(fraction * duration)).join("..")}`;
  const began = performance.now();
  await page.goto(`${proxy.url}#${from(0.5)}`, { waitUntil: "commit" });
  await painted(page, "body[data-state=drawn]");
  const remote_open_s = (performance.now() - began) / 1000;
  const watch = await page.evaluateHandle(watchFrames);
  await page.mouse.move(900, 500);
  await hold(page, "d");
  for (let turn = 0; turn < 30; turn++) await page.mouse.wheel(-2 * SCREEN.viewport.width, 0);
  await viewer.settled();
  const frames = await watch.evaluate(({ frames }) => frames);
  let empty_frames = 0;
  for (const { share } of frames.filter(({ isEmpty }) => isEmpty)) {
    await viewer.goTo(from(share));
    await viewer.settled();
    if (!(await watch.evaluate((watch) => watch.isEmpty()))) empty_frames++;
  }
  return { remote_open_s, pan_frames: frames.length, empty_frames };
}

async function use(page, context, browser) {
  const peak = await watchMemory(browser, context);
  const { url } = await open(page, context);
  const viewer = new Viewer(page);
  // The findings would take a part of the screen.
  await viewer.type("Escape");
  await viewer.settled();
  const { slices } = await (await fetch(`${url}api/trace`)).json();
  const figures = {
    slices,
    ...(await zoom(viewer, browser)),
    searches_s: await search(viewer),
    summaries_s: await summarise(viewer),
  };
  await viewer.type("2");
  await page.waitForSelector("#flame > .graph[aria-busy=false]");
  return { ...figures, tab_bytes: await peak(), ...(await pan(viewer, context, url)) };
}

const figures = await inChromium(SCREEN, async (page, context, browser) => {
  page.setDefaultTimeout(1000 * seconds);
  const timer = setTimeout(() => {
    exceededLimit = `passed the time limit of ${seconds} s`;
    void browser.close();
  }, 1000 * seconds);
  context.after(() => clearTimeout(timer));
  // A browser that has just started is still busy with itself.
  await sleep(2000);
  return { chromium: browser.version(), ...(await { open, use, perfetto }[task](page, context, browser)) };
}).catch((error) => {
  console.error(`error: ${exceededLimit ?? error.message.split("\n")[0]}`);
  process.exit(1);
});
console.log(JSON.stringify(figures));
