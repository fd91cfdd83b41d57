// The row of a process's steps. Each stands for the slice that marks it.

import { ROW_HEIGHT } from "../state/layout.js";
import { forEachSpan, hitSpan, rowsOf } from "./spans.js";

/** @import { TrackKind } from "./kinds.js" */

const PADDING = 6;

/** @type {TrackKind} */
export const stepTrack = {
  draw(painter, scene, item) {
    const { theme } = painter;
    for (const row of rowsOf(scene, item)) {
      forEachSpan(scene, row, ({ left, right, label }) => {
        painter.rect(left, row.top, right - left - 1, ROW_HEIGHT - 1, theme.counterFill);
        if (right - left > PADDING) painter.rect(left, row.top, 2, ROW_HEIGHT - 1, theme.counterLine);
        const x = Math.max(left, scene.left) + PADDING;
        painter.pen(theme.smallFont, theme.text);
        // The number is what tells steps apart.
        const text = label && painter.measure(label) > right - x ? label.split(" ")[1] : label;
        if (text) painter.text(text, x, row.top + (ROW_HEIGHT - 1) / 2, right - x);
      });
    }
  },
  cover: rowsOf,
  hit: (scene, item, point) => hitSpan("slice", scene, item, point),
  caption: () => "",
};
