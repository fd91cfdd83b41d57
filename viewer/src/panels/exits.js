// Describes a process's exit: its exception or fault, unfinished device work, each thread's stack, and failed calls.

import { element } from "../util/dom.js";
import { formatDuration, formatNumber } from "../util/format.js";

/** @import { Ending } from "../data/answers.js" */

/** @param {Ending} exit @param {boolean} isTitled */
export function exitTable(exit, isTitled) {
  const { exception, fault, fault_summary: faulted, failed_summaries: failed, in_flight: threads } = exit;
  const rows = [
    ...(exception?.stack.length ? [row(`${exception.type} was raised in`, exception.stack)] : []),
    ...(fault ? [row("Fault", [faulted ?? "", ...fault.stack])] : []),
    ...(exit.unfinished_count > 0 ? [row("Not seen to finish", unfinishedLines(exit))] : []),
    ...threads.map(({ track, kernel, stack, sampled_ns_before: age }) =>
      row(
        age === null
          ? `${track} was in`
          : `${track} was last sampled ${formatDuration(age)} before the end, in`,
        kernel ? [...stack.slice(0, 1), `  busy with ${kernel}`, ...stack.slice(1)] : stack,
      ),
    ),
    ...(failed.length > 0 ? [row("Failed calls", failed)] : []),
  ];
  const nothing = element("tr", "", element("td", "muted", "No thread's stack was recorded."));
  const table = element("table", "exit", ...(rows.length > 0 ? rows : [nothing]));
  if (isTitled) table.createCaption().textContent = exit.summary;
  return table;
}

/** @param {Ending} exit */
function unfinishedLines({ unfinished, unfinished_count: count }) {
  const lines = unfinished.map(
    ({ name, queue, launched_ns_before: before }) =>
      `${name}${queue ? ` on ${queue}` : ""}, launched ${formatDuration(before)} before the end`,
  );
  // The list holds the oldest, and the latest.
  return count > lines.length
    ? lines.toSpliced(1, 0, `${formatNumber(count - lines.length)} more, and then:`)
    : lines;
}

/** @param {string} title @param {string[]} lines */
function row(title, lines) {
  return element("tr", "", element("th", "muted", title), element("td", "stack", lines.join("\n")));
}
