import { button, element } from "../util/dom.js";
import { formatCount, formatExact, formatShare } from "../util/format.js";
import { aside, longText, section, trackField } from "./detail-parts.js";

/**
 * @import { Slice, Trace } from "../data/answers.js"
 * @import { Field } from "./detail-parts.js"
 * @import { Details } from "./details.js"
 */

/** @typedef {(slice: Slice) => {id: number, name: string} | null} Relative Picks a slice that another leads to. */

const MAX_LAUNCHED = 5;
/** Matches the source location that VizTracer and PyTorch put into a function's name. */
const PLACED_NAMES = [/ \(([^()]+):(\d+)\)$/, /^(\S.*?)\((\d+)\): /];

/**
 * A link may outlast the snapshot that its slice's ids belong to, so it holds none.
 * @param {Trace} trace @param {Slice} slice @param {(relative: Relative) => void} goTo @returns {Details}
 */
export function sliceDetails(trace, slice, goTo) {
  const { dur, self_dur: self, parents, flows, launched } = slice;
  const link = (/** @type {Relative} */ relative) =>
    element(
      "span",
      "line",
      Object.assign(
        button("link", relative(slice)?.name || "(no name)", () => goTo(relative)),
        { title: relative(slice)?.name.slice(0, 1000) },
      ),
    );

  /** @type {Field[]} */
  const fields = [
    ["Start", formatExact(slice.start), aside(`ts ${slice.ts_ns}`)],
    ["Duration", formatExact(dur), slice.unfinished ? aside("unfinished: its end was never seen") : ""],
    ["Self time", formatExact(self), dur > 0 ? aside(formatShare(self, dur)) : ""],
  ];
  const source = sourceOf(slice);
  if (source) fields.push(source);
  fields.push(["Kind", slice.kind, slice.mirror ? aside("repeats other slices, so sums leave it out") : ""]);
  if (slice.category) fields.push(["Category", slice.category]);
  fields.push(trackField(trace, slice.track));
  for (const [i, flow] of flows.entries()) {
    fields.push([
      flow.direction === "in" ? "Flow from" : "Flow to",
      link((end) => end.flows[i]),
      aside(flow.kind),
    ]);
  }
  if (slice.flow_count > flows.length)
    fields.push(["", `and ${formatCount(slice.flow_count - flows.length, "more flow")}`]);

  for (const i of launched.slice(0, MAX_LAUNCHED).keys())
    fields.push([i === 0 ? "Launches" : "", link((start) => start.launched[i])]);
  if (slice.launched_count > MAX_LAUNCHED)
    fields.push(["", `and ${formatCount(slice.launched_count - MAX_LAUNCHED, "other")}`]);
  for (const i of parents.keys())
    fields.push([i > 0 ? "" : parents.length > 1 ? "Parents" : "Parent", link((child) => child.parents[i])]);
  if (slice.sql_id !== undefined) fields.push(["SQL id", String(slice.sql_id)]);

  const args = slice.args.map(([key, value]) => /** @type {Field} */ ([key, longText(value)]));
  return {
    heading: slice.name,
    sections: [section("facts", "Slice", fields), section("code", "Arguments", args)],
  };
}

/** Where the slice is in the source, or else the nearest function around it. @param {Slice} slice @returns {Field | null} */
function sourceOf({ name, args, parents }) {
  const { file, line } = Object.fromEntries(args);
  if (file) return ["Source", line ? `${file}:${line}` : file];
  for (const [depth, slice] of [{ name }, ...parents].entries()) {
    const found = PLACED_NAMES.map((pattern) => slice.name.slice(0, 1000).match(pattern)).find(Boolean);
    if (found) return [depth === 0 ? "Source" : "Called in", `${found[1]}:${found[2]}`];
  }
  return null;
}
