// The banner that lists what the reader noted, repaired or lost, and the button that brings it back.

import { button, byId, closeButton, element } from "../util/dom.js";
import { formatCount, formatNumber } from "../util/format.js";

/**
 * @import { Problem } from "../data/source.js"
 * @import { Store } from "../state/store.js"
 */

/** Gravest first. */
const HEADLINES = {
  loss: "Part of this trace was lost",
  repair: "This trace needed repairs",
  note: "Notes on this trace",
};
const SEVERITIES = Object.keys(HEADLINES);
const MOST_LISTED = 500;

/** @param {Store} store */
export function mountProblems(store) {
  const problems = store.state.trace.problems.toSorted(
    (a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity),
  );
  if (problems.length === 0) return;
  const gravest = problems[0].severity;
  const count = formatCount(problems.length, gravest === "note" ? "note" : "problem");

  const summary = element(
    "summary",
    "",
    element("strong", "", HEADLINES[gravest]),
    element("span", "muted", count),
  );
  const list = element("details", "", summary, element("div", "scrolls", tableOf(problems)));
  list.open = gravest !== "note";
  const banner = byId("problems");
  banner.className = gravest;
  banner.append(
    list,
    closeButton("Dismiss", () => store.update({ problemsShown: false })),
  );

  const reopen = button(`badge ${gravest}`, count, () => store.update({ problemsShown: true }));
  byId("commands").prepend(reopen);
  store.watch(["problemsShown"], ({ problemsShown }) => {
    banner.hidden = !problemsShown;
    reopen.hidden = problemsShown;
  });
}

/** @param {Problem[]} problems */
function tableOf(problems) {
  const table = element("table", "", ...problems.slice(0, MOST_LISTED).map(rowOf));
  if (problems.length > MOST_LISTED) {
    table.createCaption().textContent = `The first ${MOST_LISTED}; “tracewell info” lists them all.`;
  }
  return table;
}

/** @param {Problem} problem */
function rowOf({ severity, count, offset, source, message }) {
  return element(
    "tr",
    "",
    element("td", "", element("span", `badge ${severity}`, severity)),
    element("td", "count", `${formatNumber(count)}×`),
    element("td", "message", message),
    element("td", "muted origin", offset === null ? source : `${source}, byte ${formatNumber(offset)}`),
  );
}
