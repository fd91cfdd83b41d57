// Notices a lost server, and follows a recording that is still being written. The old
// snapshot stays on screen until the next can be drawn whole.

import { backOff, Outdated, retryMessage } from "../data/http.js";
import { LONGEST_WAIT_MS } from "../data/source.js";
import { CarryOver } from "./carry-over.js";
import { findAgain, isPending } from "./selection.js";

/**
 * @import { Status, Trace } from "../data/answers.js"
 * @import { Server } from "../data/source.js"
 * @import { State, Store } from "./store.js"
 * @typedef {(state: State) => Promise<void>} Preload Fetches what it takes to draw a state.
 */

/** How many times a snapshot is prefetched while the user keeps moving, before it is shown as it is. */
const MAX_ROUNDS = 4;
/** The parts of the state that decide which tiles a snapshot needs. */
const VIEW = /** @type {const} */ (["window", "scroll", "layout", "size", "selection", "query"]);

/** A held request would take one of the few connections that a browser gives all tabs of one server. */
const HEARTBEAT_MS = 3000;

/** Never resolves. @param {Store} store @param {Server} server @param {Preload} preload */
export async function followServer(store, server, preload) {
  await followRecording(store, server, preload);
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, store.state.fault ? HEARTBEAT_MS / 3 : HEARTBEAT_MS));
    store.update({ fault: await server.status(0).then(faultOf, retryMessage) });
  }
}

/** @param {Status} status */
function faultOf({ state, title, error }) {
  return state === "failed" ? `Cannot open ${title}: ${error}` : null;
}

/** Resolves when the recording has ended. @param {Store} store @param {Server} source @param {Preload} preload */
async function followRecording(store, source, preload) {
  for (let failures = 0; store.state.live;) {
    try {
      const { trace } = store.state;
      // After a failure the response is not held back, so that the warning goes as soon as the server is there.
      const status = await (failures > 0
        ? source.status(0)
        : source.status(LONGEST_WAIT_MS, trace.generation));
      if (status.state === "failed") return store.update({ live: false, fault: faultOf(status) });
      if (status.generation === trace.generation) store.update({ live: status.live });
      else await advance(store, source, await source.trace(), preload);
      if (failures > 0) store.update({ fault: null });
      failures = 0;
    } catch (error) {
      if (error instanceof Outdated) continue;
      store.update({ fault: retryMessage(error) });
      await backOff(++failures);
    }
  }
}

/** @param {Store} store @param {Server} source @param {Trace} trace @param {Preload} preload */
async function advance(store, source, trace, preload) {
  const carry = new CarryOver(store.state.trace, trace);
  for (let round = 1; ; round++) {
    const before = store.state;
    const place = before.selection?.place && carry.place(before.selection.place);
    const [found] = await Promise.all([
      before.selection && place ? findAgain(source, trace, before.selection, place) : null,
      preload(carry.state(before)),
      // The response to a click is pending, and only it identifies the selected event.
      isPending(before.selection) && backOff(0),
    ]);
    const now = store.state;
    const isReady = VIEW.every((key) => now[key] === before[key]) && !isPending(now.selection);
    if (isReady || round === MAX_ROUNDS) {
      const selection = now.selection === before.selection ? found : null;
      return store.update({ ...carry.state(now), selection, fault: null });
    }
  }
}
