// The flame graph of samples that have no times. It is the server's SVG, in a frame where its own script zooms
// and searches. Its controls would scroll away with the top of a tall graph, so buttons in the toolbar work them.

import { button, byId, element } from "../util/dom.js";

/**
 * @import { Source } from "../data/source.js"
 * @import { Store } from "../state/store.js"
 */

/** The frame may load no style sheet. Without its own background, the graph takes the page's. */
const GRAPH_STYLE = `
  :root { color-scheme: light dark; }
  :root > rect, #title, #unzoom, #search { display: none; }
  #details, #matched { fill: CanvasText; }
  #frames { user-select: none; }
  .parent { opacity: 0.7; }
`;

/** @param {Store} store @param {Source} source @param {() => void} onDrawn */
export function mountFlame(store, source, onDrawn) {
  const panel = byId("flame");
  const frame = element("iframe", "");
  frame.title = "Flame graph";
  frame.src = source.flameGraphUrl();

  /** @param {string} id */
  function press(id) {
    frame.contentDocument?.getElementById(id)?.dispatchEvent(new MouseEvent("click", { bubbles: true }));
    frame.focus({ preventScroll: true });
  }
  const unzoom = button("for-flame", "Reset zoom", () => press("unzoom"));
  const search = button("for-flame", "Search", () => press("search"));
  byId("commands").append(unzoom, search);

  frame.addEventListener("load", () => {
    const graph = frame.contentDocument;
    const control = graph?.getElementById("search");
    if (graph && control) {
      const svg = graph.documentElement;
      svg.appendChild(graph.createElementNS(svg.namespaceURI, "style")).textContent = GRAPH_STYLE;
      frame.style.height = `${svg.getAttribute("height")}px`;
      new MutationObserver(() => {
        search.textContent = control.classList.contains("show") ? "Reset search" : "Search";
      }).observe(control, { attributeFilter: ["class"] });
    } else {
      const reason =
        graph?.contentType === "text/plain" ? graph.body.textContent : "no answer from tracewell";
      panel.replaceChildren(element("p", "error", `No flame graph: ${reason}`));
    }
    panel.ariaBusy = "false";
    if (store.state.view === "flame") frame.focus({ preventScroll: true });
    onDrawn();
  });

  // It is fetched when first shown, and after a failure when shown again.
  store.watch(["view"], ({ view }) => {
    if (view !== "flame") return;
    if (frame.isConnected) return frame.focus({ preventScroll: true });
    panel.ariaBusy = "true";
    panel.replaceChildren(frame);
  });
}
