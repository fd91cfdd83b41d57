import { MORE_ROWS_HEIGHT, RULER_HEIGHT } from "../state/layout.js";
import { trackKind } from "../tracks/kinds.js";
import { PIN_WIDTH } from "./headers.js";
import { markAt } from "./times.js";

/**
 * @import { Hit, Point } from "../state/store.js"
 * @import { Scene } from "./scene.js"
 */

/** What lies at a point of the canvas. @param {Scene} scene @param {Point} point @returns {Hit | null} */
export function hitTest(scene, point) {
  const { trace, layout } = scene.state;
  if (point.y < RULER_HEIGHT) return markAt(scene, point.x);
  const items = point.y < scene.top ? scene.pinned : scene.items;
  const item = items.findLast(({ top, height }) => point.y >= top && point.y < top + height);
  if (!item) return null;
  const { type, id, top, height, pinned } = item;
  if (type === "process" || point.x < scene.left - PIN_WIDTH) return { type, id };
  if (point.x < scene.left) return { type: "pin", id };
  if (layout.isPreview(id) && !pinned && point.y >= top + height - MORE_ROWS_HEIGHT)
    return { type: "more-rows", id };
  return trackKind(trace, id).hit(scene, item, point);
}
