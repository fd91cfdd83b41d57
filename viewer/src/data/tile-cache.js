// Caches the tiles of one snapshot and search, fetches missing ones, and meanwhile falls back on other zoom levels.

import { Lru } from "../util/lru.js";
import { backOff, Outdated, retryMessage } from "./http.js";
import { keyOf, MAX_LEVEL, tileSpan } from "./tile-format.js";

/**
 * @import { Trace } from "./answers.js"
 * @import { Source } from "./source.js"
 */

/**
 * One band of one track, through all time, and how to read its tiles.
 * @template Tile
 * @typedef {{track: number, band: number, decode: (bytes: ArrayBuffer) => Tile}} Strip
 */

/**
 * A tile that starts at `origin`, with buckets of `bucket` ns, of which `from..to` is to be drawn.
 * @template Tile
 * @typedef {{tile: Tile, origin: number, bucket: number, from: number, to: number, isSearched: boolean}} Piece
 */

/** @typedef {{key: string, decode: (bytes: ArrayBuffer) => unknown}} TileRequest */

const BUDGET_BYTES = 20 << 20;
/** The budget of a cache that is kept only as a fallback. */
const STAND_BY_BYTES = 6 << 20;
/** The approximate size of a tile's objects, in addition to its bytes. */
const OVERHEAD_BYTES = 1500;
const KEYS_PER_REQUEST = 128;
const FINER_LEVELS_SEARCHED = 4;

export class TileCache {
  /** @type {Lru<any>} */
  #tiles = new Lru(BUDGET_BYTES);
  /** @type {TileRequest[]} */
  #wanted = [];
  #fetching = false;
  #prefetching = false;
  /** The view whose surroundings are being fetched, and how much room is left for them. */
  #ahead = { view: "", room: 0 };
  /** Caches of other searches, whose tiles also serve as fallbacks. @type {TileCache[]} */
  standBy = [];
  #closed = false;
  #source;
  #onResponse;

  /**
   * @param {Source} source
   * @param {Trace} trace
   * @param {string} query
   * @param {(fault: string | null) => void} onResponse Called when tiles arrive, or fail to.
   */
  constructor(source, trace, query, onResponse) {
    this.query = query;
    this.trace = trace;
    this.#source = source;
    this.#onResponse = onResponse;
  }

  /**
   * The best pieces at hand for `from..to`, in order of time. Adds the tiles that it lacks to `missing`.
   * @template Tile
   * @param {Strip<Tile>} strip
   * @param {{level: number, from: number, to: number}} range
   * @param {TileRequest[]} missing
   */
  cover(strip, { level, from, to }, missing) {
    /** @type {Piece<Tile>[]} */
    const pieces = [];
    const span = tileSpan(level);
    for (let index = Math.floor(from / span); index * span <= to; index++) {
      const piece = this.#piece(strip, level, index);
      if (piece) {
        pieces.push(piece);
      } else {
        missing.push({ key: keyOf(strip, level, index), decode: strip.decode });
        const caches = [this, ...this.standBy];
        const exact = caches.map((cache) => cache.#piece(strip, level, index)).find(Boolean);
        const others = exact ? [[exact]] : caches.map((cache) => cache.#standIns(strip, level, index));
        pieces.push(...(others.find(({ length }) => length > 0) ?? []));
      }
    }
    return pieces;
  }

  /**
   * Replaces the list of tiles to fetch. One request is in flight at a time, so the levels that a zoom
   * passes through meanwhile are never asked for.
   * @param {TileRequest[]} requests
   */
  want(requests) {
    this.#wanted = requests;
    if (!this.#fetching) void this.#fetchWanted();
  }

  /**
   * Fetches what a pan, zoom or scroll may need next, beside any request for what the screen lacks.
   * On a large screen they may not all fit, and would push each other out without end, so each view has a budget.
   * @param {string} view @param {() => TileRequest[]} around
   */
  async prefetch(view, around) {
    if (view !== this.#ahead.view) this.#ahead = { view, room: BUDGET_BYTES / 2 };
    const ahead = this.#ahead;
    if (this.#prefetching || this.#closed || ahead.room <= 0) return;
    const batch = [...new Map(around().map((request) => [request.key, request])).values()].slice(
      0,
      KEYS_PER_REQUEST,
    );
    if (batch.length === 0) return;
    this.#prefetching = true;
    // A failure is reported later, when the tiles are needed.
    const bytes = await this.#fetch(batch).catch(() => 0);
    ahead.room -= bytes;
    this.#prefetching = false;
    if (bytes > 0) this.#onResponse(null);
  }

  /** Fetches tiles before they are wanted. A failure is the caller's to handle. @param {TileRequest[]} requests */
  async preload(requests) {
    for (let i = 0; i < requests.length; i += KEYS_PER_REQUEST)
      await this.#fetch(requests.slice(i, i + KEYS_PER_REQUEST));
  }

  /** Stops fetching for good. The latest tiles can still be drawn. */
  close() {
    if (!this.#closed) this.#tiles.shrinkBy(BUDGET_BYTES - STAND_BY_BYTES);
    this.#closed = true;
  }

  async #fetchWanted() {
    this.#fetching = true;
    let failures = 0;
    for (let batch = this.#nextBatch(); batch.length > 0 && !this.#closed;) {
      try {
        await this.#fetch(batch);
        failures = 0;
        this.#onResponse(null);
      } catch (error) {
        if (error instanceof Outdated) this.close();
        if (this.#closed) break;
        this.#onResponse(retryMessage(error));
        await backOff(++failures);
      }
      const next = this.#nextBatch();
      // Only a response can show that the server is back, so a failed batch is repeated if there is no other.
      if (next.length > 0 || failures === 0) batch = next;
    }
    this.#fetching = false;
  }

  #nextBatch() {
    return this.#wanted.filter(({ key }) => !this.#tiles.get(key)).slice(0, KEYS_PER_REQUEST);
  }

  /** Resolves to the number of bytes that the tiles take. @param {TileRequest[]} batch */
  async #fetch(batch) {
    const response = await this.#source.tiles(this.trace, batch, this.query);
    response.forEach(({ tile, bytes }, i) => this.#tiles.set(batch[i].key, tile, bytes + OVERHEAD_BYTES));
    return response.reduce((sum, { bytes }) => sum + bytes + OVERHEAD_BYTES, 0);
  }

  /**
   * Both halves from the level below, else a part of the nearest coarser tile, else any finer tiles.
   * @template Tile
   * @param {Strip<Tile>} strip @param {number} level @param {number} index
   * @returns {Piece<Tile>[]}
   */
  #standIns(strip, level, index) {
    const halves = this.#finer(strip, level, index, 1);
    if (halves.length === 2) return halves;
    const span = tileSpan(level);
    for (let up = 1; level + up <= MAX_LEVEL; up++) {
      const piece = this.#piece(strip, level + up, Math.floor(index / 2 ** up));
      if (piece) return [{ ...piece, from: index * span, to: (index + 1) * span }];
    }
    return this.#finer(strip, level, index, FINER_LEVELS_SEARCHED);
  }

  /**
   * @template Tile
   * @param {Strip<Tile>} strip @param {number} level @param {number} index @param {number} depth
   * @returns {Piece<Tile>[]}
   */
  #finer(strip, level, index, depth) {
    if (level === 0 || depth === 0) return [];
    return [2 * index, 2 * index + 1].flatMap(
      (half) => this.#piece(strip, level - 1, half) ?? this.#finer(strip, level - 1, half, depth - 1),
    );
  }

  /**
   * @template Tile
   * @param {Strip<Tile>} strip @param {number} level @param {number} index
   * @returns {Piece<Tile> | undefined}
   */
  #piece(strip, level, index) {
    const tile = this.#tiles.get(keyOf(strip, level, index));
    const [from, to] = [index * tileSpan(level), (index + 1) * tileSpan(level)];
    return tile && { tile, origin: from, bucket: 2 ** level, from, to, isSearched: this.query !== "" };
  }
}
