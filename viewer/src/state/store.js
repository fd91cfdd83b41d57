// All state that more than one part of the page needs. Values are replaced, never changed in place.

/**
 * @import { Sample, Slice, Trace } from "../data/source.js"
 * @import { Layout } from "./layout.js"
 */

/**
 * @typedef {{start: number, end: number}} Interval
 * @typedef {{x: number, y: number}} Point
 * @typedef {Interval & {track: number, row: number}} Place Where a slice or sample lies.
 *
 * @typedef {object} EventHit
 * @property {"slice" | "sample"} type
 * @property {number} id
 * @property {Place} place
 * @property {string | undefined} label
 * @property {number} more Other events that share its pixels.
 *
 * @typedef {{type: "counter", track: number, value: number, min: number, max: number, y: number}} CounterHit
 * @typedef {{type: "process" | "track" | "more-rows", id: number}} HeaderHit
 * @typedef {EventHit | CounterHit | HeaderHit} Hit What lies at a point of the timeline.
 *
 * @typedef {object} Selection Until the server answers, it has no `slice`, `sample` or `error`.
 * @property {Place | null} place
 * @property {Slice} [slice]
 * @property {Sample} [sample]
 * @property {string} [error]
 *
 * @typedef {object} State
 * @property {Trace} trace The snapshot that all ids and times belong to.
 * @property {boolean} live Whether more snapshots will come.
 * @property {"timeline" | "flame"} view
 * @property {Layout} layout
 * @property {Interval} window The time on screen.
 * @property {number} scroll Pixels of tracks above the screen.
 * @property {{width: number, height: number}} size Of the canvas, in CSS pixels.
 * @property {Point | null} pointer On the canvas.
 * @property {Hit | null} hover
 * @property {Selection | null} selection
 * @property {boolean} problemsShown
 * @property {string | null} fault Why tiles or snapshots do not arrive.
 */

export class Store {
  /** @type {{keys: (keyof State)[], listener: (state: State) => void}[]} */
  #watchers = [];

  /** @param {State} state */
  constructor(state) {
    this.state = state;
  }

  /** @param {Partial<State>} patch */
  update(patch) {
    const before = this.state;
    const after = (this.state = { ...before, ...patch });
    for (const { keys, listener } of this.#watchers) {
      if (keys.some((key) => before[key] !== after[key])) listener(this.state);
    }
  }

  /**
   * Calls `listener` now, and whenever one of `keys` changes.
   * @param {(keyof State)[]} keys
   * @param {(state: State) => void} listener
   */
  watch(keys, listener) {
    this.#watchers.push({ keys, listener });
    listener(this.state);
  }
}
