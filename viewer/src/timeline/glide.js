// Smooth zooming and panning by key. A press, and each moment that it is held, adds to the distance still to
// go; each frame covers a share of that distance.

import { pan, zoom } from "../state/time-window.js";
import { fractionAt } from "./scene.js";

/**
 * @import { Store } from "../state/store.js"
 * @typedef {{zoom: number, pan: number}} Direction
 */

/** Doublings of the span, and screens, per second. */
const ZOOM_SPEED = 5;
const PAN_SPEED = 1.2;
/** A tap goes as far as holding the key this long. */
const TAP_SECONDS = 0.08;
const EASING_SECONDS = 0.05;
const LONGEST_FRAME_SECONDS = 0.1;
const NEGLIGIBLE_SECONDS = 0.002;

export class Glide {
  /** @type {Set<Direction>} */
  #held = new Set();
  /** In seconds at full speed. */
  #toGo = { zoom: 0, pan: 0 };
  #frame = 0;
  #store;

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
  }

  /** @param {Direction} direction */
  press(direction) {
    if (this.#held.has(direction)) return;
    this.#held.add(direction);
    this.#push(direction, TAP_SECONDS);
    if (!this.#frame) this.#schedule();
  }

  /** @param {Direction} direction */
  release(direction) {
    this.#held.delete(direction);
  }

  stop() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    this.#held.clear();
    this.#toGo = { zoom: 0, pan: 0 };
  }

  /** @param {Direction} direction @param {number} seconds */
  #push(direction, seconds) {
    this.#toGo.zoom += direction.zoom * seconds;
    this.#toGo.pan += direction.pan * seconds;
  }

  #schedule() {
    const before = performance.now();
    this.#frame = requestAnimationFrame(() => {
      this.#step(Math.min(LONGEST_FRAME_SECONDS, (performance.now() - before) / 1000));
    });
  }

  /** @param {number} seconds */
  #step(seconds) {
    for (const direction of this.#held) this.#push(direction, seconds);
    const toGo = this.#toGo;
    const share = 1 - Math.exp(-seconds / EASING_SECONDS);
    const { state } = this.#store;
    const anchor = state.pointer ? fractionAt(state, state.pointer.x) : 0.5;
    zoom(this.#store, 2 ** (toGo.zoom * share * ZOOM_SPEED), anchor);
    pan(this.#store, toGo.pan * share * PAN_SPEED);
    this.#push(toGo, -share);
    if (this.#held.size > 0 || Math.hypot(toGo.zoom, toGo.pan) > NEGLIGIBLE_SECONDS) this.#schedule();
    else this.stop();
  }
}
