// Arrows along flows: those of the selection, and faintly all on screen while they are few.

import { PROCESS_HEIGHT, ROW_HEIGHT, RULER_HEIGHT } from "../state/layout.js";
import { clamp } from "../util/math.js";

/**
 * @import { Place } from "../data/answers.js"
 * @import { Painter } from "./painter.js"
 * @import { Scene } from "./scene.js"
 */

const FAINT = 0.4;
/** Curves to points much further away are slow to draw, and look no different. */
const FAR = 3000;
const HEAD = 5;

/** @param {Painter} painter @param {Scene} scene @param {Place[][]} others */
export function drawArrows(painter, scene, others) {
  const { context, theme } = painter;
  const { slice, place } = scene.state.selection ?? {};
  const own =
    slice && place
      ? [
          ...slice.flows.map((flow) => (flow.direction === "in" ? [flow.place, place] : [place, flow.place])),
          ...slice.launched.map((flow) => [flow.from, flow.place]),
        ]
      : [];
  if (own.length + others.length === 0) return;
  context.save();
  context.beginPath();
  context.rect(scene.left, RULER_HEIGHT, scene.right, scene.bottom);
  context.clip();
  context.strokeStyle = context.fillStyle = theme.arrow;
  context.globalAlpha = own.length > 0 ? FAINT / 2 : FAINT;
  for (const ends of others) drawArrow(context, scene, ends);
  Object.assign(context, { globalAlpha: 1, lineWidth: own.length > 10 ? 1 : 1.5 });
  for (const ends of own) drawArrow(context, scene, ends);
  context.restore();
}

/** @param {CanvasRenderingContext2D} context @param {Scene} scene @param {Place[]} ends */
function drawArrow(context, scene, [from, to]) {
  const [y0, y1] = [heightOf(scene, from), heightOf(scene, to)];
  const isAway = y0 === y1 && (y0 === scene.top || y0 === scene.bottom + ROW_HEIGHT);
  if (y0 === null || y1 === null || isAway) return;
  const x = (/** @type {number} */ time) => clamp(scene.x(time), -FAR, scene.right + FAR);
  const [x0, x1] = [x(from.end <= to.start ? from.end : from.start), x(to.start)];
  const bend = clamp(Math.abs(x1 - x0) / 2, 14, 60);
  context.beginPath();
  context.moveTo(x0, y0);
  context.bezierCurveTo(x0 + bend, y0, x1 - bend - HEAD, y1, x1 - HEAD, y1);
  context.stroke();
  context.beginPath();
  context.arc(x0, y0, 2, 0, 2 * Math.PI);
  context.moveTo(x1 + 1, y1);
  context.lineTo(x1 - HEAD - 1, y1 - 3.5);
  context.lineTo(x1 - HEAD - 1, y1 + 3.5);
  context.fill();
}

/** An end that is folded away is at what hides it; one that is scrolled away, at the edge. @param {Scene} scene @param {Place} place */
function heightOf(scene, place) {
  const { layout, trace } = scene.state;
  const pinned = scene.rowTop(place, true);
  if (pinned !== null) return pinned + ROW_HEIGHT / 2;
  if (!layout.isListed(place.track)) return null;
  const top =
    scene.rowTop(place, false) ?? scene.rowTop({ ...place, row: layout.rowsShown(place.track) - 1 }, false);
  const header = layout.processTop[trace.tracks.process[place.track]] + scene.offset + PROCESS_HEIGHT / 2;
  return clamp(top === null ? header : top + ROW_HEIGHT / 2, scene.top, scene.bottom + ROW_HEIGHT);
}
