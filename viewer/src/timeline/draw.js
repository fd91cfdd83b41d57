// One frame, from back to front.

import { ROW_HEIGHT } from "../state/layout.js";
import { trackKind } from "../tracks/kinds.js";
import { drawProcessHeader, drawTrackHeader } from "./headers.js";
import { drawGrid, drawRuler, ticksOf } from "./ruler.js";

/**
 * @import { Hit, Place } from "../state/store.js"
 * @import { Painter } from "./painter.js"
 * @import { Scene } from "./scene.js"
 */

const LEAST_OUTLINE_WIDTH = 3;
const MARKER_OUTLINE_WIDTH = 11;

/** @param {Painter} painter @param {Scene} scene @param {Hit | null} hover */
export function drawScene(painter, scene, hover) {
  const { theme } = painter;
  const { trace, size, selection, pointer } = scene.state;
  const tracks = scene.items.filter(({ type }) => type === "track");
  painter.begin(size);
  const ticks = ticksOf(painter, scene);
  drawGrid(painter, scene, ticks);

  const overlays = tracks.map((item) => trackKind(trace, item.id).draw(painter, scene, item));
  painter.bars.flush(painter.context);
  for (const overlay of overlays) overlay?.();

  if (hover && "place" in hover) drawOutline(painter, scene, hover.place, 1, theme.muted);
  if (hover?.type === "counter" && pointer) painter.rect(pointer.x - 2, hover.y - 2, 5, 5, theme.text);
  if (selection?.place) drawOutline(painter, scene, selection.place, 2, theme.text);

  for (const item of scene.items)
    (item.type === "track" ? drawTrackHeader : drawProcessHeader)(painter, scene, item);
  drawRuler(painter, scene, ticks);
}

/** @param {Painter} painter @param {Scene} scene @param {Place} place @param {number} weight @param {string} colour */
function drawOutline(painter, scene, place, weight, colour) {
  const rowTop = scene.state.layout.rowTop(place);
  if (rowTop === null) return;
  const [start, end] = [scene.x(place.start), scene.x(place.end)];
  const least = place.end > place.start ? LEAST_OUTLINE_WIDTH : MARKER_OUTLINE_WIDTH;
  const growth = Math.max(0, least - (end - start)) / 2;
  const left = Math.max(start - growth, scene.left - weight) - 1;
  const width = Math.min(end + growth, scene.right + weight) - left;
  const top = rowTop + scene.offset - 1;
  const height = ROW_HEIGHT + 1;
  if (width <= 0) return;
  painter.rect(left, top, width, weight, colour);
  painter.fill(left, top + height - weight, width, weight);
  painter.fill(left, top, weight, height);
  painter.fill(left + width - weight, top, weight, height);
}
