// The bar at the top: the trace's name and size, whether it still grows, and commands for the whole timeline.

import { fit } from "../state/time-window.js";
import { foldAll, unfoldAll } from "../state/track-list.js";
import { button, byId } from "../util/dom.js";
import { formatCount, formatDuration } from "../util/format.js";

/** @import { State, Store } from "../state/store.js" */

/** @param {string} title */
export function showTitle(title) {
  document.title = `${title} · tracewell`;
  byId("title").textContent = title;
}

/** @param {Store} store */
export function mountLiveSign(store) {
  store.watch(["live"], ({ live }) => (byId("live").hidden = !live));
}

/** @param {State} state */
function summaryOf({ trace, view }) {
  // A line of folded stacks is one sample here, but the graph's tooltips count its weight as samples.
  if (view === "flame") return `${formatCount(trace.samples, "stack")} without times`;
  const counts = { slice: trace.slices, sample: trace.samples, track: trace.tracks.name.length };
  const facts = Object.entries(counts).flatMap(([noun, count]) =>
    count > 0 ? formatCount(count, noun) : [],
  );
  return [formatDuration(trace.duration), ...facts].join(" · ");
}

/** @param {Store} store */
export function mountToolbar(store) {
  store.watch(["trace"], (state) => (byId("summary").textContent = summaryOf(state)));
  byId("commands").append(
    button("for-timeline", "Fit", () => fit(store)),
    button("for-timeline", "Fold tracks", () => foldAll(store, "track")),
    button("for-timeline", "Fold processes", () => foldAll(store, "process")),
    button("for-timeline", "Unfold all", () => unfoldAll(store)),
  );
}

/** @param {Store} store */
export function mountViewSwitch(store) {
  const control = button("switch", "", () =>
    store.update({ view: store.state.view === "flame" ? "timeline" : "flame" }),
  );
  byId("commands").append(control);
  store.watch(["view"], ({ view }) => (control.textContent = view === "flame" ? "Timeline" : "Flame graph"));
}
