// The search field. The timeline and the flame graphs dim what it does not find.

import { keepFetched } from "../state/request.js";
import { goTo } from "../state/selection.js";
import { byId, element, input, signButton } from "../util/dom.js";
import { formatNumber } from "../util/format.js";
import { addShortcut } from "../util/shortcuts.js";

/**
 * @import { Server } from "../data/source.js"
 * @import { Store } from "../state/store.js"
 */

const DEBOUNCE_MS = 80;
/** The server takes 1,000 bytes. */
const LONGEST = 300;

/** @param {Store} store @param {Server} server */
export function mountSearch(store, server) {
  const box = byId("search");
  const field = input("text", "Search", { placeholder: "Search  /", maxLength: LONGEST });
  const count = element("output", "muted for-timeline");
  const steps = element(
    "span",
    "for-timeline",
    signButton("‹", "Previous match", () => step(-1)),
    signButton("›", "Next match", () => step(1)),
  );
  box.append(field, count, steps);
  box.hidden = false;

  let timer = 0;
  /** The match to show: so many after the first one from a time. @type {{from: number, step: number} | null} */
  let cursor = null;
  /** The cursor that the view was last moved to. */
  let visited = "";

  const commit = () => store.update({ query: field.value });

  /** @param {number} by */
  function step(by) {
    commit();
    const { query, view, window } = store.state;
    if (!query || view !== "timeline") return;
    cursor = cursor
      ? { ...cursor, step: cursor.step + by }
      : { from: Math.floor(window.start), step: Math.min(0, by) };
    askAgain();
  }

  store.watch(["query"], ({ query }) => {
    clearTimeout(timer);
    if (field.value !== query) field.value = query;
    [cursor, visited] = [null, ""];
    count.hidden = steps.hidden = !query;
  });
  const askAgain = keepFetched(store, {
    keys: ["query", "view"],
    node: box,
    request: ({ query, view }) => (query && view === "timeline" ? { q: query, ...cursor } : null),
    send: (trace, request) => server.search(trace, request),
    show({ count: total, index, match }, request) {
      if (request.q !== store.state.query) return;
      const place = index === null ? "" : `${formatNumber(index + 1)} of `;
      count.value = total === 0 ? "No match" : `${place}${formatNumber(total)}${place ? "" : " found"}`;
      if (match && visited !== JSON.stringify(request)) void goTo(store, server, match);
      visited = JSON.stringify(request);
    },
  });

  field.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(commit, DEBOUNCE_MS);
  });
  field.addEventListener("keydown", (event) => {
    if (event.key === "Enter") step(event.shiftKey ? -1 : 1);
    if (event.key === "Escape") field.blur();
  });
  for (const key of ["/", "Ctrl+f"]) {
    addShortcut(key, () => {
      field.focus();
      field.select();
    });
  }
}
