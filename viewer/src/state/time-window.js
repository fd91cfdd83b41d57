// Zooming and panning.

import { clamp } from "../util/math.js";

/**
 * @import { Trace } from "../data/answers.js"
 * @import { Interval, State, Store } from "./store.js"
 */

const MIN_SPAN = 8;
/** Far from time 0 a double has too few digits for nanoseconds; this leaves some for each pixel. */
const MIN_RELATIVE_SPAN = 2 ** -42;

/** @param {Trace} trace */
export function firstWindow(trace) {
  return windowAround(trace, 0, 0, trace.duration);
}

/** The allowed window nearest to this one. @param {Trace} trace @param {Interval} interval */
export function windowOf(trace, { start, end }) {
  return windowAround(trace, start, 0, end - start);
}

/** Whether all of the trace is in view, as it is at first. @param {State} state */
export function isFitted({ trace, window }) {
  const whole = firstWindow(trace);
  return window.start < whole.start + 1 && window.end > whole.end - 1;
}

/** @param {Store} store */
export function fit(store) {
  store.update({ window: firstWindow(store.state.trace) });
}

/**
 * Multiplies the span by `factor`, keeping in place the time that lies `fraction` of the way across.
 * @param {Store} store @param {number} factor @param {number} fraction
 */
export function zoom(store, factor, fraction) {
  const { start, end } = store.state.window;
  const span = end - start;
  store.update({ window: windowAround(store.state.trace, start + span * fraction, fraction, span * factor) });
}

/** @param {Store} store @param {number} screens Later is positive. */
export function pan(store, screens) {
  const { start, end } = store.state.window;
  const span = end - start;
  store.update({ window: windowAround(store.state.trace, start + span * screens, 0, span) });
}

/** @param {Store} store @param {Interval} interval @param {number} span */
export function centreOn(store, { start, end }, span) {
  store.update({ window: windowAround(store.state.trace, (start + end) / 2, 0.5, span) });
}

/**
 * The allowed window nearest to the one of `span` that has `time` at `fraction` of its width.
 * @param {Trace} trace @param {number} time @param {number} fraction @param {number} span
 * @returns {Interval}
 */
function windowAround({ min, max }, time, fraction, span) {
  const least = Math.max(MIN_SPAN, Math.abs(time) * MIN_RELATIVE_SPAN);
  const allowed = clamp(span, least, max - min);
  const start = clamp(time - allowed * fraction, min, max - allowed);
  return { start, end: start + allowed };
}
