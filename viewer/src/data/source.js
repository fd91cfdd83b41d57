// The one door to the trace. The shapes are those of docs/http.md; nothing else in the viewer knows a URL.

import { messageOf } from "../util/format.js";
import { Lru } from "../util/lru.js";

/**
 * @typedef {object} Status
 * @property {"loading" | "ready" | "failed"} state
 * @property {string} title
 * @property {number} done
 * @property {number | null} total
 * @property {string | null} error
 * @property {number | null} generation
 * @property {boolean} live
 *
 * @typedef {object} Problem
 * @property {string} source
 * @property {"note" | "repair" | "loss"} severity
 * @property {string} kind
 * @property {number} count
 * @property {number | null} offset
 * @property {string} message
 *
 * @typedef {object} Ending
 * @property {string} summary
 * @property {boolean} abnormal
 * @property {{track: string, stack: string[]}[]} in_flight
 *
 * @typedef {"slices" | "counter" | "samples"} TrackKindName
 *
 * @typedef {object} Trace
 * @property {number} generation
 * @property {string} title
 * @property {boolean} live
 * @property {string} start_ns
 * @property {number} duration
 * @property {number} min
 * @property {number} max
 * @property {number} slices
 * @property {number} samples
 * @property {number} untimed_samples
 * @property {number} counters
 * @property {Problem[]} problems
 * @property {Ending[]} endings
 * @property {{name: string[], detail: string[]}} processes
 * @property {{process: number[], name: string[], kind: TrackKindName[], rows: number[]}} tracks
 *
 * @typedef {object} Slice
 * @property {number} id
 * @property {string} name
 * @property {string | null} category
 * @property {string} kind
 * @property {number} track
 * @property {number} row
 * @property {number} start
 * @property {string} ts_ns
 * @property {number} dur
 * @property {number} self_dur
 * @property {boolean} unfinished
 * @property {{id: number, name: string} | null} parent
 * @property {[string, string][]} args
 * @property {{direction: "in" | "out", kind: string, id: number, name: string}[]} flows
 * @property {number} flow_count
 *
 * @typedef {object} Sample
 * @property {number} id
 * @property {number} track
 * @property {number} start
 * @property {number} weight
 * @property {"ns" | "count" | "bytes"} unit
 * @property {{name: string, file: string | null, line: number | null}[]} stack
 *
 * @typedef {Pick<HttpSource, keyof HttpSource>} Source
 */

export const LONGEST_WAIT_MS = 10_000;
const TIMEOUT_MS = 60_000;
const REMEMBERED_ANSWERS = 500;

/** The server has let go of the snapshot that was asked about, since it has newer ones. */
export class Outdated extends Error {}

/** Ids and tile keys mean something only in one snapshot, so whatever takes them takes its trace too. */
export class HttpSource {
  /** @type {Lru<any>} */
  #answers = new Lru(REMEMBERED_ANSWERS);

  /** @param {number} wait Milliseconds that the server may hold the answer. @returns {Promise<Status>} */
  status(wait) {
    return get(`status?wait=${wait}`, asJson);
  }

  /** Held back until there is a snapshot after this one. @param {Trace} trace @returns {Promise<Status>} */
  statusAfter({ generation }) {
    return get(`status?wait=${LONGEST_WAIT_MS}&after=${generation}`, asJson);
  }

  /** The latest snapshot. @returns {Promise<Trace>} */
  trace() {
    return get("trace", asJson);
  }

  /** @param {Trace} trace @param {string[]} keys */
  tiles(trace, keys) {
    return get(routeOf(trace, "tiles", `keys=${keys.join(",")}`), (response) => response.arrayBuffer());
  }

  /** @param {Trace} trace @param {number} id @returns {Promise<Slice>} */
  slice(trace, id) {
    return get(routeOf(trace, "slice", `id=${id}`), asJson);
  }

  /** A slice without its arguments and flows. @param {Trace} trace @param {number} id @returns {Promise<Slice>} */
  briefSlice(trace, id) {
    return this.#remembered(routeOf(trace, "slice", `id=${id}&brief=true`));
  }

  /** @param {Trace} trace @param {number} id @returns {Promise<Sample>} */
  sample(trace, id) {
    return this.#remembered(routeOf(trace, "sample", `id=${id}`));
  }

  flameGraphUrl() {
    return "flame.svg";
  }

  /** @param {string} route */
  async #remembered(route) {
    const answer = this.#answers.get(route) ?? (await get(route, asJson));
    this.#answers.set(route, answer);
    return answer;
  }
}

/** How long to wait after the given number of failures in a row. @param {number} failures */
export function backOff(failures) {
  return new Promise((resolve) => setTimeout(resolve, Math.min(4000, 125 * 2 ** failures)));
}

/** What to say of a failure while the request is repeated. @param {unknown} error */
export function retryMessage(error) {
  return `${messageOf(error)} Trying again…`;
}

/** @param {Trace} trace @param {string} name @param {string} query */
function routeOf({ generation }, name, query) {
  return `${name}?generation=${generation}&${query}`;
}

/** @param {Response} response */
function asJson(response) {
  return response.json();
}

/**
 * Fails with a sentence that can be shown as it is.
 * @template Body
 * @param {string} route
 * @param {(response: Response) => Promise<Body>} read
 */
async function get(route, read) {
  let response, text;
  try {
    response = await fetch(`api/${route}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.ok) return await read(response);
    text = await response.text();
  } catch (cause) {
    throw new Error(
      "The server cannot be reached. Is tracewell still running, and its port still forwarded?",
      {
        cause,
      },
    );
  }
  if (response.status === 409) throw new Outdated("The recording has moved on.");
  // A proxy's error page is HTML, which would say nothing here.
  const isPlain = response.headers.get("content-type")?.startsWith("text/plain");
  throw new Error(`The server answered ${response.status}${isPlain ? `: ${text.trim()}` : ""}.`);
}
