// The banner that says how programs died and what the reader noted, repaired or lost, and the button that brings
// it back.

import { button, byId, closeButton, element, refresh } from "../util/dom.js";
import { formatCount, formatNumber } from "../util/format.js";
import { exitTable } from "./exits.js";

/**
 * @import { Problem, Trace } from "../data/answers.js"
 * @import { Store } from "../state/store.js"
 */

/** Most severe first. */
const HEADLINES = {
  loss: "Part of this trace was lost",
  repair: "This trace needed repairs",
  note: "Notes on this trace",
};
const SEVERITIES = Object.keys(HEADLINES);
const MAX_LISTED = 500;

/** @param {Store} store */
export function mountProblems(store) {
  const headline = element("strong", "");
  const count = element("span", "muted");
  const content = element("div", "scrolls");
  const list = element("details", "", element("summary", "", headline, count), content);
  const banner = byId("problems");
  banner.append(
    list,
    closeButton("Dismiss", () => store.update({ problemsShown: false })),
  );
  const reopen = button("", "", () => store.update({ problemsShown: true }));
  byId("summary").after(reopen);

  store.watch(["trace", "problemsShown"], ({ trace, problemsShown }) => {
    const report = reportOf(trace);
    banner.hidden = !report || !problemsShown;
    reopen.hidden = !report || problemsShown;
    if (!report) return;
    // The list stays open or closed as the user left it, until its content changes.
    if (headline.textContent !== report.headline) list.open = report.severity !== "note";
    headline.textContent = report.headline;
    count.textContent = report.count;
    refresh(content, report.tables);
    banner.className = report.severity;
    reopen.className = `badge ${report.severity}`;
    reopen.textContent = report.badge;
  });
}

/** What the banner says, if anything. @param {Trace} trace */
function reportOf(trace) {
  const exits = trace.endings.filter(({ abnormal }) => abnormal);
  const problems = trace.problems.toSorted(
    (a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity),
  );
  const gravest = problems.at(0)?.severity;
  const count = gravest ? formatCount(problems.length, gravest === "note" ? "note" : "problem") : "";
  const tables = gravest ? [tableOf(problems)] : [];
  if (exits.length === 0) {
    return gravest && { severity: gravest, headline: HEADLINES[gravest], count, badge: count, tables };
  }
  const isOne = exits.length === 1;
  return {
    severity: "loss",
    headline: isOne ? exits[0].summary : `${formatNumber(exits.length)} processes ended abnormally`,
    count,
    badge: formatCount(exits.length, "abnormal exit"),
    tables: [...exits.slice(0, MAX_LISTED).map((exit) => exitTable(exit, !isOne)), ...tables],
  };
}

/** @param {Problem[]} problems */
function tableOf(problems) {
  const table = element("table", "", ...problems.slice(0, MAX_LISTED).map(rowOf));
  if (problems.length > MAX_LISTED) {
    table.createCaption().textContent = `The first ${MAX_LISTED}; “tracewell info” lists them all.`;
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
