// The bar at the top: the trace's name and size, and commands for the whole timeline.

import { fit } from "../state/time-window.js";
import { foldAll, unfoldAll } from "../state/track-list.js";
import { button, byId } from "../util/dom.js";
import { formatCount, formatDuration } from "../util/format.js";

/** @import { Store } from "../state/store.js" */

/** @param {string} title */
export function showTitle(title) {
  document.title = `${title} · tracewell`;
  byId("title").textContent = title;
}

/** @param {Store} store */
export function mountToolbar(store) {
  const { trace } = store.state;
  const counts = { slice: trace.slices, sample: trace.samples, track: trace.tracks.name.length };
  const facts = Object.entries(counts).flatMap(([noun, count]) =>
    count > 0 ? formatCount(count, noun) : [],
  );
  byId("summary").textContent = [formatDuration(trace.duration), ...facts].join(" · ");
  byId("commands").append(
    button("", "Fit", () => fit(store)),
    button("", "Fold tracks", () => foldAll(store, "track")),
    button("", "Fold processes", () => foldAll(store, "process")),
    button("", "Unfold all", () => unfoldAll(store)),
  );
}
