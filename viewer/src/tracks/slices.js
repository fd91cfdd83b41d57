// A track of nested slices: bars with labels, diamonds for instants, stripes on what never finished, and
// pale bars with a dotted line for waiting.

import { INSTANT, UNFINISHED, WAITING } from "../data/tile-format.js";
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
const DOT_SPACING = 6;
const MIN_LABELLED_WIDTH = 24;
const RUN_GAP = 4;
/** An instant that follows the start of its neighbour more closely than this is drawn as a thin bar. */
const DIAMOND_SPACING = 9;
// prettier-ignore
const DIAMOND = [[0, -5], [4, 0], [0, 5], [-4, 0]];
const DIAMOND_EDGE = DIAMOND.map((corner) => corner.map((offset) => offset * 1.2));

/** @type {TrackKind} */
export const sliceTrack = {
  draw: (painter, scene, item) => drawRows(painter, scene, rowsOf(scene, item)),
  cover: rowsOf,
  hit: (scene, item, point) => hitSpan("slice", scene, item, point),
  caption: (scene, track) => formatCount(scene.state.trace.tracks.rows[track], "row"),
};

/**
 * Returns what draws on top of the bars.
 * @param {Painter} painter @param {Scene} scene @param {Row[]} rows
 * @param {boolean} labelsRuns Whether narrow neighbours of one name share a label.
 */
export function drawRows(painter, scene, rows, labelsRuns = false) {
  const filled = rows.map((row) => ({ top: row.top, marked: fillRow(painter, scene, row, labelsRuns) }));
  return () => {
    for (const { top, marked } of filled) for (const span of marked) drawMarks(painter, scene, span, top);
  };
}

/** Returns the spans that need more than a bar. @param {Painter} painter @param {Scene} scene @param {Row} row @param {boolean} labelsRuns */
function fillRow({ bars, theme }, scene, row, labelsRuns) {
  /** @type {Span[]} */
  const marked = [];
  let lastLeft = -Infinity;
  /** @type {Span | null} */
  let run = null;
  bars.row(row.top, BAR_HEIGHT);
  forEachSpan(scene, row, (span) => {
    const { left, right, flags } = span;
    const isCrowded = left - lastLeft < DIAMOND_SPACING;
    lastLeft = left;
    if (flags & INSTANT && !isCrowded) {
      marked.push({ ...span });
      return;
    }
    const palette = span.isDim ? theme.dimPixels : flags & WAITING ? theme.palePixels : theme.slicePixels;
    bars.fill(left, right, palette[span.colour]);
    if (!(flags & INSTANT) && (flags & UNFINISHED || right - left >= MIN_LABELLED_WIDTH)) {
      marked.push({ ...span });
    } else if (labelsRuns && span.label) {
      if (run?.label !== span.label || left - run.right > RUN_GAP) run = { ...span };
      run.right = right;
      if (right - run.left >= MIN_LABELLED_WIDTH && marked.at(-1) !== run) marked.push(run);
    }
  });
  return marked;
}

/** @param {Painter} painter @param {Scene} scene @param {Span} span @param {number} top */
function drawMarks(painter, scene, { left, right, colour, flags, label, isDim }, top) {
  const { theme } = painter;
  const middle = top + BAR_HEIGHT / 2;
  if (flags & INSTANT) {
    painter.shape(left, middle, DIAMOND_EDGE, isDim ? theme.faint : theme.muted);
    painter.shape(
      left,
      middle,
      DIAMOND,
      flags & UNFINISHED || isDim ? theme.background : theme.sliceColours[colour],
    );
    return;
  }
  if (flags & UNFINISHED) painter.hatch(left, top, right - left, BAR_HEIGHT);
  const [x, end] = [Math.max(left, scene.left) + LABEL_PADDING, Math.min(right, scene.right) - LABEL_PADDING];
  painter.pen(theme.smallFont, isDim || flags & WAITING ? theme.muted : theme.sliceText);
  const width = label ? painter.label(label, x, middle, end - x) : 0;
  if (flags & WAITING)
    for (let at = x + width + DOT_SPACING; at < end; at += DOT_SPACING) painter.fill(at, middle, 2, 1);
}
