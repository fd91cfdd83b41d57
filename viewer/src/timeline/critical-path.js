// The critical path, as a line that runs along the tops of the tracks and jumps between them.

import { keepFetched } from "../state/request.js";
import { button, byId, element } from "../util/dom.js";

/**
 * @import { Server } from "../data/source.js"
 * @import { Item } from "../state/layout.js"
 * @import { Store } from "../state/store.js"
 * @import { Painter } from "./painter.js"
 * @import { Scene } from "./scene.js"
 */

const WEIGHT = 3;
/** More jumps than this would hide the slices. */
const MAX_JUMPS = 120;

/** @param {Store} store @param {Server} server */
export function mountCriticalPath(store, server) {
  const toggle = button("", "Critical path", () => store.update({ showsPath: !store.state.showsPath }));
  toggle.title = "Draw the chain of work that each step had to wait for";
  byId("tools").prepend(toggle);
  store.watch(["showsPath"], ({ showsPath }) => (toggle.ariaPressed = String(showsPath)));
  keepFetched(store, {
    keys: ["showsPath", "window"],
    node: element("div", ""),
    request: ({ showsPath, window }) =>
      showsPath ? { from: Math.floor(window.start), until: Math.ceil(window.end) } : null,
    send: (trace, window) => server.path(trace, window),
    show: (intervals) => store.update({ path: { trace: store.state.trace, intervals } }),
  });
}

/** @param {Painter} painter @param {Scene} scene @param {Item[]} tracks */
export function drawCriticalPath(painter, scene, tracks) {
  const { showsPath, path, trace } = scene.state;
  if (!showsPath || path?.trace !== trace) return;
  const tops = new Map(tracks.map(({ id, top }) => [id, top]));
  const colour = painter.theme.path;
  path.intervals.forEach(({ track, start, end, follows }, i) => {
    const top = tops.get(track);
    const [left, right] = [Math.max(scene.left, scene.x(start)), Math.min(scene.right, scene.x(end))];
    if (top === undefined || right < left) return;
    painter.rect(left, top, Math.max(1, right - left), WEIGHT, colour);
    const from =
      follows && path.intervals.length <= MAX_JUMPS ? tops.get(path.intervals[i - 1].track) : undefined;
    if (from !== undefined && left > scene.left)
      painter.rect(left, Math.min(top, from), 1, Math.abs(top - from), colour);
  });
}
