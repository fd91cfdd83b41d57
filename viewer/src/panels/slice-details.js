import { button } from "../util/dom.js";
import { formatCount, formatExact } from "../util/format.js";
import { aside, longText, section, trackField } from "./detail-parts.js";

/**
 * @import { Slice, Trace } from "../data/source.js"
 * @import { Field } from "./detail-parts.js"
 * @import { Details } from "./details.js"
 */

/** @typedef {(slice: Slice) => {id: number, name: string} | null} Relative Picks a slice that another leads to. */

/**
 * A link may outlast the snapshot that its slice's ids belong to, so it holds none.
 * @param {Trace} trace @param {Slice} slice @param {(relative: Relative) => void} goTo @returns {Details}
 */
export function sliceDetails(trace, slice, goTo) {
  const { dur, self_dur: self, parent, flows } = slice;
  const link = (/** @type {Relative} */ relative) =>
    button("link", relative(slice)?.name || "(no name)", () => goTo(relative));

  /** @type {Field[]} */
  const fields = [
    ["Start", formatExact(slice.start), aside(`ts ${slice.ts_ns}`)],
    ["Duration", formatExact(dur), slice.unfinished ? aside("unfinished: its end was never seen") : ""],
    ["Self time", formatExact(self), dur > 0 ? aside(`${((100 * self) / dur).toFixed(1)}%`) : ""],
    ["Kind", slice.kind],
  ];
  if (slice.category) fields.push(["Category", slice.category]);
  fields.push(trackField(trace, slice.track));
  if (parent) fields.push(["Parent", link((child) => child.parent)]);
  for (const [i, flow] of flows.entries()) {
    fields.push([
      flow.direction === "in" ? "Flow from" : "Flow to",
      link((end) => end.flows[i]),
      aside(flow.kind),
    ]);
  }
  if (slice.flow_count > flows.length)
    fields.push(["", `and ${formatCount(slice.flow_count - flows.length, "more flow")}`]);

  const args = slice.args.map(([key, value]) => /** @type {Field} */ ([key, longText(value)]));
  return {
    heading: slice.name,
    sections: [section("facts", "Slice", fields), section("code", "Arguments", args)],
  };
}
