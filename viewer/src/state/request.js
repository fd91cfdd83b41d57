// Keeps a part of the page up to date with a request that is derived from the state.

import { Outdated } from "../data/http.js";
import { button, element } from "../util/dom.js";
import { messageOf } from "../util/format.js";

/**
 * @import { Trace } from "../data/answers.js"
 * @import { State, Store } from "./store.js"
 */

/**
 * One request is in flight at a time, so a drag sends no faster than the server responds. `node` is busy meanwhile,
 * and shows any failure. A failed request is retried by a button, or once a lost server is back.
 * @template Params, Result
 * @param {Store} store
 * @param {object} part
 * @param {(keyof State)[]} part.keys
 * @param {HTMLElement} part.node
 * @param {(state: State) => Params | null} part.request
 * @param {(trace: Trace, request: Params) => Promise<Result>} part.send
 * @param {(response: Result, request: Params) => void} part.show
 * @returns {() => void} To call when the request has changed and the state has not.
 */
export function keepFetched(store, { keys, node, request, send, show }) {
  /** @type {{trace: Trace, request: Params | null, text: string} | null} */
  let wanted = null;
  let isSending = false;
  const reason = element("span", "");
  const failure = element("p", "failure", reason, button("outlined", "Try again", retry));
  failure.role = "alert";

  function update() {
    const { trace } = store.state;
    const next = request(store.state);
    const text = JSON.stringify(next);
    if (wanted?.trace === trace && wanted.text === text) return;
    wanted = { trace, request: next, text };
    if (!isSending) void work();
  }

  function retry() {
    wanted = null;
    update();
  }

  async function work() {
    isSending = true;
    for (let sent = null; wanted?.request && sent !== wanted;) {
      sent = wanted;
      const { trace, request } = wanted;
      node.ariaBusy = "true";
      failure.remove();
      try {
        const response = await send(trace, request);
        if (wanted.request && wanted.trace === trace) show(response, request);
      } catch (error) {
        reason.textContent = messageOf(error);
        if (!(error instanceof Outdated)) node.append(failure);
      }
    }
    if (!wanted?.request) failure.remove();
    node.ariaBusy = "false";
    isSending = false;
  }

  store.watch(["trace", ...keys], update);
  store.watch(["fault"], ({ fault }) => !fault && failure.parentNode && retry());
  return update;
}
