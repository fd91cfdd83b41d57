// The one door to the trace. The shapes are those of docs/http.md; nothing else in the viewer knows a URL.

import { Lru } from "../util/lru.js";

/**
 * @typedef {object} Status
 * @property {"loading" | "ready" | "failed"} state
 * @property {string} title
 * @property {number} done
 * @property {number | null} total
 * @property {string | null} error
 *
 * @typedef {object} Problem
 * @property {string} source
 * @property {"note" | "repair" | "loss"} severity
 * @property {number} count
 * @property {number | null} offset
 * @property {string} message
 *
 * @typedef {"slices" | "counter" | "samples"} TrackKindName
 *
 * @typedef {object} Trace
 * @property {number} generation
 * @property {string} title
 * @property {number} duration
 * @property {number} min
 * @property {number} max
 * @property {number} slices
 * @property {number} samples
 * @property {number} untimed_samples
 * @property {number} counters
 * @property {Problem[]} problems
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

const TIMEOUT_MS = 60_000;
const REMEMBERED_ANSWERS = 500;

export class HttpSource {
  #generation = 0;
  /** @type {Lru<any>} */
  #answers = new Lru(REMEMBERED_ANSWERS);

  /** @param {number} wait Milliseconds that the server may hold the answer. @returns {Promise<Status>} */
  status(wait) {
    return get(`status?wait=${wait}`, asJson);
  }

  /** Later calls refer to the snapshot that this returns. @returns {Promise<Trace>} */
  async trace() {
    const trace = await get("trace", asJson);
    this.#generation = trace.generation;
    return trace;
  }

  /** @param {string[]} keys */
  tiles(keys) {
    return get(this.#route("tiles", `keys=${keys.join(",")}`), (response) => response.arrayBuffer());
  }

  /** @param {number} id @returns {Promise<Slice>} */
  slice(id) {
    return get(this.#route("slice", `id=${id}`), asJson);
  }

  /** A slice without its arguments and flows. @param {number} id @returns {Promise<Slice>} */
  briefSlice(id) {
    return this.#remembered(this.#route("slice", `id=${id}&brief=true`));
  }

  /** @param {number} id @returns {Promise<Sample>} */
  sample(id) {
    return this.#remembered(this.#route("sample", `id=${id}`));
  }

  flameGraphUrl() {
    return "flame.svg";
  }

  /** @param {string} name @param {string} query */
  #route(name, query) {
    return `${name}?generation=${this.#generation}&${query}`;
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
  // A proxy's error page is HTML, which would say nothing here.
  const isPlain = response.headers.get("content-type")?.startsWith("text/plain");
  throw new Error(`The server answered ${response.status}${isPlain ? `: ${text.trim()}` : ""}.`);
}
