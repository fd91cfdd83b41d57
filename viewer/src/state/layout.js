// Where each process and track lies, top to bottom: prefix sums of heights, searched by position.

import { countUpTo } from "../util/math.js";

/** @import { Trace } from "../data/source.js" */

export const RULER_HEIGHT = 28;
export const HEADER_WIDTH = 224;
export const PROCESS_HEIGHT = 26;
export const ROW_HEIGHT = 18;
export const TRACK_PADDING = 4;
export const MORE_ROWS_HEIGHT = 22;
const COUNTER_HEIGHT = 44;

/** A track with more rows than this starts with only `PREVIEW_ROWS` of them. */
const DEEP_ROWS = 64;
const PREVIEW_ROWS = 48;

/** How much of a track is shown. A process is `UNFOLDED` or `FOLDED`. */
export const UNFOLDED = 0;
export const FOLDED = 1;
export const ALL_ROWS = 2;

/**
 * @typedef {{process: Uint8Array, track: Uint8Array}} Folds
 * @typedef {{type: "process" | "track", id: number, top: number, height: number}} Item
 */

export class Layout {
  #tracks;
  /** In display order: a track's id, or the complement of a process's. */
  #items;
  #tops;

  /** @param {Trace} trace @param {Folds} [folds] */
  constructor({ processes, tracks }, folds) {
    const [processCount, trackCount] = [processes.name.length, tracks.name.length];
    this.#tracks = tracks;
    this.folds = folds ?? { process: new Uint8Array(processCount), track: new Uint8Array(trackCount) };
    this.processTop = new Float64Array(processCount);
    this.processBottom = new Float64Array(processCount);
    this.tracksInProcess = new Uint32Array(processCount);
    this.trackTop = new Float64Array(trackCount);

    const items = new Int32Array(processCount + trackCount);
    const tops = new Float64Array(items.length);
    let count = 0;
    let y = 0;
    for (let track = 0; track < trackCount; track++) {
      const process = tracks.process[track];
      if (this.tracksInProcess[process]++ === 0) {
        this.processTop[process] = tops[count] = y;
        items[count++] = ~process;
        y += PROCESS_HEIGHT;
      }
      if (this.folds.process[process] === UNFOLDED) {
        this.trackTop[track] = tops[count] = y;
        items[count++] = track;
        y += this.#trackHeight(track);
      }
      this.processBottom[process] = y;
    }
    this.#items = items.subarray(0, count);
    this.#tops = tops.subarray(0, count);
    this.height = y;
  }

  /** @param {number} track */
  isFoldable(track) {
    return this.#tracks.rows[track] > 1;
  }

  /** Whether the track is unfolded, yet too deep to have all its rows shown unasked. @param {number} track */
  isPreview(track) {
    return this.folds.track[track] === UNFOLDED && this.#tracks.rows[track] > DEEP_ROWS;
  }

  /** @param {number} track */
  rowsShown(track) {
    if (this.folds.track[track] === FOLDED) return 1;
    return this.isPreview(track) ? PREVIEW_ROWS : Math.max(1, this.#tracks.rows[track]);
  }

  /** The top of a row, or null if it is folded away. @param {{track: number, row: number}} place */
  rowTop({ track, row }) {
    if (this.folds.process[this.#tracks.process[track]] === FOLDED || row >= this.rowsShown(track))
      return null;
    return this.trackTop[track] + TRACK_PADDING + row * ROW_HEIGHT;
  }

  /** What touches `top..bottom`. @param {number} top @param {number} bottom */
  between(top, bottom) {
    /** @type {Item[]} */
    const found = [];
    const tops = this.#tops;
    for (let i = Math.max(0, countUpTo(tops, top) - 1); i < tops.length && tops[i] < bottom; i++) {
      const item = this.#items[i];
      const box = { top: tops[i], height: (tops[i + 1] ?? this.height) - tops[i] };
      found.push(item < 0 ? { type: "process", id: ~item, ...box } : { type: "track", id: item, ...box });
    }
    return found;
  }

  /** @param {number} track */
  #trackHeight(track) {
    if (this.#tracks.kind[track] === "counter") return COUNTER_HEIGHT;
    return (
      this.rowsShown(track) * ROW_HEIGHT + 2 * TRACK_PADDING + (this.isPreview(track) ? MORE_ROWS_HEIGHT : 0)
    );
  }
}
