// A track of stack samples: a tick for each, coloured by its leaf function.

import { ROW_HEIGHT } from "../state/layout.js";
import { forEachSpan, hitSpan, rowsOf } from "./spans.js";

/** @import { TrackKind } from "./kinds.js" */

const TICK_WIDTH = 3;
const TICK_INSET = 2;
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
    for (const row of rowsOf(scene, item)) {
      bars.row(row.top + TICK_INSET, ROW_HEIGHT - 1 - 2 * TICK_INSET);
      forEachSpan(scene, row, ({ left, colour }) => {
        bars.fill(left - TICK_WIDTH / 2, left + TICK_WIDTH / 2, theme.slicePixels[colour]);
      });
    }
  },
  cover: rowsOf,
  hit: (scene, item, point) => hitSpan("sample", scene, item, point),
  caption: () => "",
};
