// The shapes of what a source answers, as docs/http.md gives them.

/**
 * @typedef {object} Status
 * @property {"loading" | "ready" | "failed"} state
 * @property {string} title
 * @property {number} done
 * @property {number | null} total
 * @property {string | null} error
 * @property {number | null} generation
 * @property {boolean} live
 * @property {Offers} offers
 *
 * @typedef {{record: boolean, cluster: boolean, perfetto: string, speedscope: string}} Offers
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
 * @property {{track: string, kernel: string | null, stack: string[], sampled_ns_before: number | null}[]} in_flight
 * @property {{type: string, stack: string[]} | null} exception
 * @property {{stack: string[]} | null} fault
 * @property {string | null} fault_summary
 * @property {{name: string, queue: string | null, launched_ns_before: number}[]} unfinished
 * @property {number} unfinished_count
 * @property {string[]} failed_summaries
 *
 * @typedef {"slices" | "counter" | "samples" | "steps" | "utilisation"} TrackKindName
 * @typedef {{process: number[], name: string[], kind: TrackKindName[], rows: number[]}} Tracks
 * @typedef {"ns" | "count" | "bytes"} Unit
 * @typedef {{track: number, row: number, start: number, end: number}} Place Where a slice or sample lies.
 * @typedef {{type: "slice" | "sample", id: number, row?: number, sql?: boolean}} EventName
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
 * @property {string | null} selection The part of a larger trace that this is, in words.
 * @property {Problem[]} problems
 * @property {Ending[]} endings
 * @property {{name: string[], detail: string[]}} processes
 * @property {Tracks} tracks The trace's own, and then the derived ones.
 * @property {Tracks} derived
 * @property {number[]} order
 * @property {number[]} quiet The tracks that start folded.
 * @property {number} flows
 * @property {{unit: Unit, measure: string | null, timed: boolean}[]} profiles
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
 * @property {{id: number, name: string}[]} parents
 * @property {number} [sql_id]
 * @property {boolean} [mirror]
 * @property {number | null} previous
 * @property {number | null} next
 * @property {[string, string][]} args
 * @property {{direction: "in" | "out", kind: string, id: number, name: string, place: Place}[]} flows
 * @property {number} flow_count
 * @property {{id: number, name: string, from: Place, place: Place}[]} launched
 * @property {number} launched_count
 *
 * @typedef {object} Sample
 * @property {number} id
 * @property {number} track
 * @property {number} start
 * @property {number} weight
 * @property {Unit} unit
 * @property {{name: string, row: number, dur: number, self_dur: number, samples: number} | null} call
 * @property {{name: string, file: string | null, line: number | null}[]} stack
 *
 * @typedef {{events: number[], utilisation: number[] | null}} Overview
 * @typedef {{count: number, index: number | null, match: EventName | null}} Found
 *
 * @typedef {object} Namesakes
 * @property {number} count
 * @property {number} total
 * @property {number} min
 * @property {number} median
 * @property {number} max
 * @property {number} longer
 * @property {number} bin
 * @property {{from: number, to: number, count: number, longest: number | null}[]} bins
 * @property {{id: number, dur: number}[]} longest
 *
 * @typedef {{name: string, colour: number, total: number, self: number}} Sum
 * @typedef {Sum & {kind: string | null, count: number, max: number, longest: EventName}} SummaryRow
 * @typedef {{names: number, count: number, rows: SummaryRow[]}} Summary
 *
 * @typedef {{key: string, name: string, file: string, colour: number}} Func
 * @typedef {{total: number, count: number, rows: (Func & Sum)[]}} Functions
 * @typedef {object} Graph
 * @property {number} total
 * @property {number | null} matched
 * @property {Func[]} functions
 * @property {{parent: (number | null)[], function: number[], total: number[], self: number[]}} frames
 *
 * @typedef {{id: number, name: string, dur: number, rank: number | null}} Evidence
 * @typedef {{cause: string, title: string, advice: string, saving: number, price: string, evidence: Evidence[]}} Finding
 * @typedef {{verdict: string, steps: string, coverage: string[], notes: string[], findings: Finding[]}} Findings
 * @typedef {{track: number, start: number, end: number, follows: boolean}} Stretch
 * @typedef {{parent: number | null, name: string, before: number, after: number}} ComparedFrame
 * @typedef {{verdict: string, coverage: string[], unit: Unit, frames: ComparedFrame[]}} Comparison
 *
 * @typedef {object} Rows
 * @property {{name: string, numeric: boolean, slice: boolean}[]} columns
 * @property {(string | null)[][]} rows
 * @property {boolean} more
 *
 * @typedef {{url: string, name: string, bytes: number, left_out: [number, string][]}} Export
 * @typedef {{pid: number, command: string, cpu_seconds: number}} Process
 */

/** Appends the derived tracks to the trace's own, since the timeline treats all alike. @param {Trace} trace */
export function withDerivedTracks(trace) {
  const { tracks, derived } = trace;
  return {
    ...trace,
    tracks: {
      process: tracks.process.concat(derived.process),
      name: tracks.name.concat(derived.name),
      kind: tracks.kind.concat(derived.kind),
      rows: tracks.rows.concat(derived.rows),
    },
  };
}

/** @param {Trace} trace */
export function ownTrackCount({ tracks, derived }) {
  return tracks.name.length - derived.name.length;
}
