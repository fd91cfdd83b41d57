// What each thread of a process was in when the process died.

import { element } from "../util/dom.js";

/** @import { Ending } from "../data/source.js" */

/** @param {Ending} ending @param {boolean} isTitled */
export function endingTable({ summary, in_flight: threads }, isTitled) {
  const rows = threads.map(({ track, stack }) =>
    element("tr", "", element("th", "muted", `${track} was in`), element("td", "stack", stack.join("\n"))),
  );
  const nothing = element("tr", "", element("td", "muted", "No thread's stack was recorded."));
  const table = element("table", "ending", ...(rows.length > 0 ? rows : [nothing]));
  if (isTitled) table.createCaption().textContent = summary;
  return table;
}
