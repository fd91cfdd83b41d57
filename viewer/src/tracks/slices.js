// A track of nested slices: bars with labels, diamonds for instants, stripes on what never finished.

import { INSTANT, UNFINISHED } from "../data/tile-format.js";
import { ROW_HEIGHT } from "../state/layout.js";
import { formatCount } from "../util/format.js";
import { forEachSpan, hitSpan, rowsOf } from "./spans.js";

/**
 * @import { Painter } from "../timeline/painter.js"
 * @import { Scene } from "../timeline/scene.js"
 * @import { TrackKind } from "./kinds.js"
 * @import { Row, Span } from "./spans.js"
 */

const BAR_HEIGHT = ROW_HEIGHT - 1;
const LABEL_PADDING = 4;
const LEAST_LABELLED_WIDTH = 24;
/** An instant that follows the start of its neighbour more closely than this is drawn as a thin bar. */
const DIAMOND_SPACING = 9;
// prettier-ignore
const DIAMOND = [[0, -5], [4, 0], [0, 5], [-4, 0]];
const DIAMOND_EDGE = DIAMOND.map((corner) => corner.map((offset) => offset * 1.2));

/** @type {TrackKind} */
export const sliceTrack = {
  draw(painter, scene, item) {
    const rows = rowsOf(scene, item).map((row) => ({ top: row.top, marked: fillRow(painter, scene, row) }));
    return () => {
      for (const { top, marked } of rows) for (const span of marked) drawMarks(painter, scene, span, top);
    };
  },
  cover: rowsOf,
  hit: (scene, item, point) => hitSpan("slice", scene, item, point),
  caption: (scene, track) => formatCount(scene.state.trace.tracks.rows[track], "row"),
};

/** Returns the spans that need more than a bar. @param {Painter} painter @param {Scene} scene @param {Row} row */
function fillRow({ bars, theme }, scene, row) {
  /** @type {Span[]} */
  const marked = [];
  let lastLeft = -Infinity;
  bars.row(row.top, BAR_HEIGHT);
  forEachSpan(scene, row, (span) => {
    const { left, right, flags } = span;
    const isCrowded = left - lastLeft < DIAMOND_SPACING;
    lastLeft = left;
    if (flags & INSTANT && !isCrowded) {
      marked.push({ ...span });
      return;
    }
    bars.fill(left, right, theme.slicePixels[span.colour]);
    if (!(flags & INSTANT) && (flags & UNFINISHED || right - left >= LEAST_LABELLED_WIDTH))
      marked.push({ ...span });
  });
  return marked;
}

/** @param {Painter} painter @param {Scene} scene @param {Span} span @param {number} top */
function drawMarks(painter, scene, { left, right, colour, flags, label }, top) {
  const { theme } = painter;
  const middle = top + BAR_HEIGHT / 2;
  if (flags & INSTANT) {
    painter.shape(left, middle, DIAMOND_EDGE, theme.muted);
    painter.shape(left, middle, DIAMOND, flags & UNFINISHED ? theme.background : theme.sliceColours[colour]);
    return;
  }
  if (flags & UNFINISHED) painter.hatch(left, top, right - left, BAR_HEIGHT);
  if (label) {
    const x = Math.max(left, scene.left) + LABEL_PADDING;
    painter.pen(theme.smallFont, theme.sliceText);
    painter.text(label, x, middle, Math.min(right, scene.right) - x - LABEL_PADDING);
  }
}
