// Keeps a part of the page answering a question that follows from the state.

import { Outdated } from "../data/http.js";
import { button, element } from "../util/dom.js";
import { messageOf } from "../util/format.js";

/**
 * @import { Trace } from "../data/answers.js"
 * @import { State, Store } from "./store.js"
 */

/**
 * One request is in flight at a time, so a drag asks no faster than the server answers. `node` is busy meanwhile,
 * and tells of a failure. That is tried again by a button, or once a lost server is back.
 * @template Question, Answer
 * @param {Store} store
 * @param {object} part
 * @param {(keyof State)[]} part.keys
 * @param {HTMLElement} part.node
 * @param {(state: State) => Question | null} part.question
 * @param {(trace: Trace, question: Question) => Promise<Answer>} part.ask
 * @param {(answer: Answer, question: Question) => void} part.show
 * @returns {() => void} To call when the question has changed and the state has not.
 */
export function keepAnswered(store, { keys, node, question, ask, show }) {
  /** @type {{trace: Trace, question: Question | null, text: string} | null} */
  let wanted = null;
  let isAsking = false;
  const reason = element("span", "");
  const failure = element("p", "failure", reason, button("outlined", "Try again", retry));
  failure.role = "alert";

  function update() {
    const { trace } = store.state;
    const next = question(store.state);
    const text = JSON.stringify(next);
    if (wanted?.trace === trace && wanted.text === text) return;
    wanted = { trace, question: next, text };
    if (!isAsking) void work();
  }

  function retry() {
    wanted = null;
    update();
  }

  async function work() {
    isAsking = true;
    for (let asked = null; wanted?.question && asked !== wanted;) {
      asked = wanted;
      const { trace, question } = wanted;
      node.ariaBusy = "true";
      failure.remove();
      try {
        const answer = await ask(trace, question);
        if (wanted.question && wanted.trace === trace) show(answer, question);
      } catch (error) {
        reason.textContent = messageOf(error);
        if (!(error instanceof Outdated)) node.append(failure);
      }
    }
    if (!wanted?.question) failure.remove();
    node.ariaBusy = "false";
    isAsking = false;
  }

  store.watch(["trace", ...keys], update);
  store.watch(["fault"], ({ fault }) => !fault && failure.parentNode && retry());
  return update;
}
