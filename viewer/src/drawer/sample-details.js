import { formatBytes, formatDuration, formatExact, formatNumber } from "../util/format.js";
import { aside, section, trackField } from "./detail-parts.js";

/**
 * @import { Sample, Trace } from "../data/answers.js"
 * @import { Field } from "./detail-parts.js"
 * @import { Details } from "./details.js"
 */

const WEIGHT_FORMATS = { ns: formatExact, bytes: formatBytes, count: formatNumber };

/** @param {Trace} trace @param {Sample} sample @returns {Details} */
export function sampleDetails(trace, { start, weight, unit, track, stack, call }) {
  /** @type {Field[]} */
  const fields = call
    ? [
        ["Start", formatExact(start)],
        ["Duration", `about ${formatDuration(call.dur)}`],
        ["Self time", `about ${formatDuration(call.self_dur)}`],
        ["Samples", formatNumber(call.samples)],
      ]
    : [
        ["Time", formatExact(start)],
        ["Weight", WEIGHT_FORMATS[unit](weight)],
      ];
  fields.push(trackField(trace, track));
  /** @type {Field[]} */
  const frames = stack.map(({ name, file, line }, depth) => [
    String(depth),
    name,
    file ? aside(line === null ? file : `${file}:${line}`) : "",
  ]);
  return {
    heading: stack[0]?.name ?? "Sample",
    sections: [
      section("facts", call ? "Sampled call" : "Sample", fields),
      section("code", "Stack, leaf first", frames),
    ],
  };
}
