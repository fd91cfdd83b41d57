// Helpers that the flame graph, bottom-up and sandwich views share.

import { areaParams } from "../state/area.js";

/**
 * @import { Trace } from "../data/answers.js"
 * @import { State } from "../state/store.js"
 */

/** Which call tree the state asks for. @param {State} state */
export function treeOf({ flame, area }) {
  return { ...areaParams(flame.whole ? null : area), profile: flame.profile, threads: flame.threads };
}

/** @param {Trace} trace @param {number | null} profile */
export function unitOf(trace, profile) {
  return trace.profiles[profile ?? -1]?.unit ?? "ns";
}

/** @param {{from?: number, profile: number | null}} tree */
export function nothingIn({ from, profile }) {
  const what = profile === null ? "slice" : "sample";
  return from === undefined
    ? `No ${what} has any weight.`
    : `No ${what} with any weight lies in the selected area.`;
}
