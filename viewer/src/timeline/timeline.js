// The timeline panel: redraws its canvas when the state changes, and asks for the tiles that it lacked.

import { TileCache } from "../data/tile-cache.js";
import { clearSelection, select } from "../state/selection.js";
import { resize, showAllRows, toggleFold } from "../state/track-list.js";
import { trackKind } from "../tracks/kinds.js";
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
 * @import { Source, Trace } from "../data/source.js"
 * @import { Hit, State, Store } from "../state/store.js"
 */

/**
 * Returns a function that fetches the tiles for a state of the next snapshot, so that its first frame is whole.
 * @param {Store} store @param {Source} source
 * @param {() => void} onDrawn Called after each frame that lacked nothing.
 */
export function mountTimeline(store, source, onDrawn) {
  const plot = byId("plot");
  const canvas = plot.appendChild(element("canvas", ""));
  const painter = new Painter(canvas);
  let tiles = newCache(store.state.trace);
  let latestTiles = tiles;
  let scheduled = 0;

  /** @param {Trace} trace */
  function newCache(trace) {
    return new TileCache(source, trace, (fault) => {
      store.update({ fault });
      scheduleDraw();
    });
  }

  /** @param {Trace} trace */
  function cacheOf(trace) {
    if (latestTiles.trace !== trace) latestTiles = newCache(trace);
    return latestTiles;
  }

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
  // Drawing at once leaves no moment in which a click would be taken for one on a picture not yet shown.
  store.watch(["trace"], ({ trace }) => {
    if (tiles.trace === trace) return;
    tiles.close();
    tiles = cacheOf(trace);
    draw();
  });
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

  return (/** @type {State} */ state) => {
    const cache = cacheOf(state.trace);
    const scene = new Scene(state, cache);
    for (const item of scene.items)
      if (item.type === "track") trackKind(state.trace, item.id).cover(scene, item);
    return cache.preload(scene.missing);
  };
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
