import { MORE_ROWS_HEIGHT } from "../state/layout.js";
import { trackKind } from "../tracks/kinds.js";

/**
 * @import { Hit, Point } from "../state/store.js"
 * @import { Scene } from "./scene.js"
 */

/** What lies at a point of the canvas. @param {Scene} scene @param {Point} point @returns {Hit | null} */
export function hitTest(scene, point) {
  const { trace, layout } = scene.state;
  const item = scene.items.findLast(({ top, height }) => point.y >= top && point.y < top + height);
  if (!item || point.y < scene.top) return null;
  const { type, id, top, height } = item;
  if (type === "process" || point.x < scene.left) return { type, id };
  if (layout.isPreview(id) && point.y >= top + height - MORE_ROWS_HEIGHT) return { type: "more-rows", id };
  return trackKind(trace, id).hit(scene, item, point);
}
