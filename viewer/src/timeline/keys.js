// The keyboard.

import { ROW_HEIGHT } from "../state/layout.js";
import { clearSelection, frameSelection } from "../state/selection.js";
import { fit } from "../state/time-window.js";
import { pageHeight, scrollBy, scrollTo } from "../state/track-list.js";
import { Glide } from "./glide.js";

/**
 * @import { Store } from "../state/store.js"
 * @import { Direction } from "./glide.js"
 */

/** By a key's position, so that the four lie together on any keyboard layout. @type {Record<string, Direction>} */
const MOTIONS = {
  KeyW: { zoom: -1, pan: 0 },
  KeyS: { zoom: 1, pan: 0 },
  KeyA: { zoom: 0, pan: -1 },
  KeyD: { zoom: 0, pan: 1 },
};

/** By the character typed, in lower case. @type {Record<string, (store: Store) => void>} */
const COMMANDS = { 0: fit, f: frameSelection, escape: clearSelection };

/** @type {Record<string, (store: Store) => void>} */
const SCROLLS = {
  arrowup: (store) => scrollBy(store, -3 * ROW_HEIGHT),
  arrowdown: (store) => scrollBy(store, 3 * ROW_HEIGHT),
  pageup: (store) => scrollBy(store, -0.9 * pageHeight(store.state)),
  pagedown: (store) => scrollBy(store, 0.9 * pageHeight(store.state)),
  home: (store) => scrollTo(store, 0),
  end: (store) => scrollTo(store, Infinity),
};

/** @param {Store} store */
export function listenToKeys(store) {
  const glide = new Glide(store);

  addEventListener("keydown", (event) => {
    if (store.state.view !== "timeline") return;
    const target = event.target instanceof Element ? event.target : document.body;
    if (event.ctrlKey || event.metaKey || event.altKey || target.closest("input, textarea, select")) {
      // While Command is down, macOS reports the release of no other key.
      glide.stop();
      return;
    }
    const key = event.key.toLowerCase();
    // A panel that has the focus scrolls itself.
    const command = COMMANDS[key] ?? (target.closest("#details, #problems") ? undefined : SCROLLS[key]);
    if (event.code in MOTIONS) {
      glide.press(MOTIONS[event.code]);
    } else if (command) {
      if (key in COMMANDS) glide.stop();
      command(store);
    } else {
      return;
    }
    event.preventDefault();
  });
  addEventListener("keyup", (event) => glide.release(MOTIONS[event.code]));
  addEventListener("blur", () => glide.stop());
}
