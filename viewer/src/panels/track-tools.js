// The filter of tracks, and the commands for the whole timeline.

import { fit } from "../state/time-window.js";
import { filterTracks, foldAll, unfoldAll } from "../state/track-list.js";
import { button, byId, input } from "../util/dom.js";
import { addShortcut } from "../util/shortcuts.js";

/** @import { Store } from "../state/store.js" */

/** @param {Store} store */
export function mountTrackTools(store) {
  const filter = byId("filter").appendChild(
    input("search", "Filter tracks", { placeholder: "Filter tracks" }),
  );
  filter.addEventListener("input", () => filterTracks(store, filter.value));
  filter.addEventListener("keydown", ({ key }) => {
    if (key === "Escape") filterTracks(store, "");
    if (key === "Escape" || key === "Enter") filter.blur();
  });
  addShortcut("t", () => filter.focus());
  store.watch(["layout"], ({ layout }) => filter.value === layout.filter || (filter.value = layout.filter));

  const arrows = button("", "Arrows", () => store.update({ arrows: !store.state.arrows }));
  arrows.title = "Draw every flow on screen, once they are few enough to see";
  store.watch(["arrows", "trace"], (state) => {
    arrows.ariaPressed = String(state.arrows);
    arrows.hidden = state.trace.flows === 0;
  });
  byId("tools").append(
    arrows,
    button("", "Fit", () => fit(store)),
    button("", "Fold tracks", () => foldAll(store, "track")),
    button("", "Fold processes", () => foldAll(store, "process")),
    button("", "Unfold all", () => unfoldAll(store)),
  );
}
