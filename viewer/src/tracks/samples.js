// A track of stack samples: a tick for each, coloured by its leaf function.

import { ROW_HEIGHT } from "../state/layout.js";
import { forEachSpan, hitSpan, rowsOf } from "./spans.js";

/** @import { TrackKind } from "./kinds.js" */

const TICK_WIDTH = 3;
const TICK_INSET = 2;

/** @type {TrackKind} */
export const sampleTrack = {
  draw({ bars, theme }, scene, item) {
    for (const row of rowsOf(scene, item)) {
      bars.row(row.top + TICK_INSET, ROW_HEIGHT - 1 - 2 * TICK_INSET);
      forEachSpan(scene, row, ({ left, colour }) => {
        bars.fill(left - TICK_WIDTH / 2, left + TICK_WIDTH / 2, theme.slicePixels[colour]);
      });
    }
  },
  hit: (scene, item, point) => hitSpan("sample", scene, item, point),
  caption: () => "",
};
