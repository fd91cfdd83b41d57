// The timeline panel: redraws its canvas when the state changes, and asks for the tiles that it lacked.

import { TileCache } from "../data/tile-cache.js";
import { clearSelection, select } from "../state/selection.js";
import { resize, showAllRows, toggleFold } from "../state/track-list.js";
import { byId, element } from "../util/dom.js";
import { drawScene } from "./draw.js";
import { hitTest } from "./hit-test.js";
import { listenToKeys } from "./keys.js";
import { Painter } from "./painter.js";
import { listenToPointer } from "./pointer.js";
import { Scene } from "./scene.js";
import { mountScrollbar } from "./scrollbar.js";
import { readTheme } from "./theme.js";

/**
 * @import { Source } from "../data/source.js"
 * @import { Hit, State, Store } from "../state/store.js"
 */

/** @param {Store} store @param {Source} source @param {() => void} onDrawn Called after each frame that lacked nothing. */
export function mountTimeline(store, source, onDrawn) {
  const plot = byId("plot");
  const canvas = plot.appendChild(element("canvas", ""));
  const painter = new Painter(canvas);
  const tiles = new TileCache(source, (fault) => {
    store.update({ fault });
    scheduleDraw();
  });
  let scheduled = 0;

  function scheduleDraw() {
    scheduled ||= requestAnimationFrame(draw);
  }

  function draw() {
    cancelAnimationFrame(scheduled);
    scheduled = 0;
    const { state } = store;
    const hover = state.pointer && hitTest(new Scene(state, tiles), state.pointer);
    const scene = new Scene(state, tiles);
    drawScene(painter, scene, hover);
    tiles.want(scene.missing);
    store.update({ hover });
    canvas.classList.toggle("over-target", isClickable(state, hover));
    plot.ariaBusy = String(scene.missing.length > 0);
    if (scene.missing.length === 0) onDrawn();
  }

  // Drawing at once keeps the old picture from showing at the new size.
  function measure() {
    if (store.state.view !== "timeline") return;
    resize(store, { width: plot.clientWidth, height: plot.clientHeight });
    draw();
  }

  function watchPixelRatio() {
    matchMedia(`(resolution: ${devicePixelRatio}dppx)`).addEventListener("change", watchPixelRatio, {
      once: true,
    });
    scheduleDraw();
  }

  store.watch(["layout", "window", "scroll", "pointer", "selection"], scheduleDraw);
  watchPixelRatio();
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    painter.theme = readTheme();
    scheduleDraw();
  });
  new ResizeObserver(measure).observe(plot);
  measure();

  mountScrollbar(store);
  listenToKeys(store);
  listenToPointer(store, canvas, (point) =>
    click(store, source, hitTest(new Scene(store.state, tiles), point)),
  );
}

/** @param {State} state @param {Hit | null} hit */
function isClickable({ layout }, hit) {
  return hit !== null && hit.type !== "counter" && (hit.type !== "track" || layout.isFoldable(hit.id));
}

/** @param {Store} store @param {Source} source @param {Hit | null} hit */
function click(store, source, hit) {
  if (!hit || hit.type === "counter") clearSelection(store);
  else if ("place" in hit) void select(store, source, hit);
  else if (hit.type === "more-rows") showAllRows(store, hit.id);
  else if (isClickable(store.state, hit)) toggleFold(store, hit.type, hit.id);
}
