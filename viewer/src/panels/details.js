// The panel below the timeline that describes the selection.

import { clearSelection, goToSlice } from "../state/selection.js";
import { byId, closeButton, element, onVerticalDrag, refresh } from "../util/dom.js";
import { sampleDetails } from "./sample-details.js";
import { sliceDetails } from "./slice-details.js";

/**
 * @import { Source } from "../data/source.js"
 * @import { Selection, Store } from "../state/store.js"
 * @import { Relative } from "./slice-details.js"
 * @typedef {{heading: string, sections: HTMLElement[]}} Details
 */

/** @param {Store} store @param {Source} source */
export function mountDetails(store, source) {
  const panel = byId("details");
  const grip = element("div", "grip");
  const heading = element("h2", "");
  const body = element("div", "sections");
  const close = closeButton("Close the details", () => clearSelection(store));
  panel.append(grip, element("header", "", heading, close), body);

  onVerticalDrag(grip, () => {
    const height = panel.offsetHeight;
    return (distance) => (panel.style.height = `${Math.max(0, height - distance)}px`);
  });

  /** What the panel describes, and the snapshot that it is from. */
  let shown = { selection: store.state.selection, trace: store.state.trace };

  /** @param {Relative} relative */
  function goTo(relative) {
    const target = shown.selection?.slice && relative(shown.selection.slice);
    if (target) void goToSlice(store, source, target.id);
  }

  /** @param {Selection} selection @returns {Details | null} */
  function describe({ slice, sample, error }) {
    const { trace } = store.state;
    if (slice) return sliceDetails(trace, slice, goTo);
    if (sample) return sampleDetails(trace, sample);
    return error ? { heading: "No details", sections: [element("section", "error", error)] } : null;
  }

  store.watch(["selection"], ({ selection, trace }) => {
    const details = selection ? describe(selection) : { heading: "Loading…", sections: [] };
    panel.hidden = !selection;
    // The last selection's details stay until the next one's arrive, which spares a flicker.
    panel.ariaBusy = String(!details);
    if (!details) return;
    heading.textContent = heading.title = details.heading;
    // Only the same event in a new snapshot keeps what the user has scrolled or opened.
    if (trace === shown.trace) body.replaceChildren();
    refresh(body, details.sections);
    shown = { selection, trace };
  });
}
