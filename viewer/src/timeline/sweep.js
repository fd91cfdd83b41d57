// Selecting an area by dragging, or moving one of its edges.

import { selectArea } from "../state/area.js";
import { FOLDED, RULER_HEIGHT } from "../state/layout.js";
import { timeWithin } from "./scene.js";

/**
 * @import { Point, Store } from "../state/store.js"
 * @import { Scene } from "./scene.js"
 */

const REACH = 4;

/** If `x` is on one edge of the area, the time of the other. @param {Scene} scene @param {number} x */
export function oppositeEdge(scene, x) {
  const { area } = scene.state;
  if (area && Math.abs(scene.x(area.end) - x) <= REACH) return area.start;
  return area && Math.abs(scene.x(area.start) - x) <= REACH ? area.end : null;
}

/** @param {Store} store @param {Scene} scene As the drag began. @param {Point} from @returns {(to: Point) => void} */
export function sweep(store, scene, from) {
  const edge = oppositeEdge(scene, from.x);
  const anchor = edge ?? timeWithin(scene.state, from.x);
  return (to) => {
    const tracks =
      edge === null ? tracksBetween(scene, from.y, to.y, store.state.scroll) : scene.state.area?.tracks;
    selectArea(store, anchor, timeWithin(store.state, to.x), tracks ?? null);
  };
}

/** The tracks that a drag covers, or null for all if it is on the ruler. @param {Scene} scene @param {number} from @param {number} to @param {number} scroll Now. */
function tracksBetween({ state, pinned, top, offset }, from, to, scroll) {
  if (from < RULER_HEIGHT) return null;
  const { trace, layout } = state;
  const [upper, lower] = [Math.min(from, to), Math.max(from, to)];
  const ends = [Math.max(top, from) - offset, Math.max(top, to) - top + scroll];
  const listed = lower > top ? layout.between(Math.min(...ends), Math.max(...ends) + 1) : [];
  const items = [...pinned.filter((item) => item.top <= lower && item.top + item.height > upper), ...listed];
  const folded = new Set(
    items.flatMap(({ type, id }) => (type === "process" && layout.folds.process[id] === FOLDED ? id : [])),
  );
  return [
    ...items.flatMap(({ type, id }) => (type === "track" ? id : [])),
    ...(folded.size > 0
      ? trace.order.filter((id) => folded.has(trace.tracks.process[id]) && layout.isListed(id))
      : []),
  ];
}
