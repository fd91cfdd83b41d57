// A track of stack samples: a tick for each, coloured by its leaf function, above a flame chart.

import { ROW_HEIGHT } from "../state/layout.js";
import { drawRows } from "./slices.js";
import { forEachSpan, hitSpan, rowsOf } from "./spans.js";

/** @import { TrackKind } from "./kinds.js" */

const TICK_WIDTH = 3;
const TICK_INSET = 4;
const UNTIMED = "These samples have no times; see the flame graph";

/** @type {TrackKind} */
export const sampleTrack = {
  draw(painter, scene, item) {
    const { bars, theme } = painter;
    const { trace } = scene.state;
    if (trace.untimed_samples === trace.samples) {
      painter.pen(theme.font, theme.muted);
      painter.text(UNTIMED, scene.left + 8, item.top + item.height / 2);
      return;
    }
    const rows = rowsOf(scene, item);
    for (const row of rows.filter(({ row }) => row === 0)) {
      bars.row(row.top + TICK_INSET, ROW_HEIGHT - 1 - 2 * TICK_INSET);
      forEachSpan(scene, row, ({ left, colour, isDim }) => {
        bars.fill(
          left - TICK_WIDTH / 2,
          left + TICK_WIDTH / 2,
          (isDim ? theme.dimPixels : theme.slicePixels)[colour],
        );
      });
    }
    return drawRows(
      painter,
      scene,
      rows.filter(({ row }) => row > 0),
      true,
    );
  },
  cover: rowsOf,
  hit: (scene, item, point) => hitSpan("sample", scene, item, point),
  caption: () => "flame chart",
};
