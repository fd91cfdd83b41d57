// Describes what an export leaves out.

import { formatNumber } from "../util/format.js";

/** @import { Export } from "../data/answers.js" */

/** Returns a sentence to append, or nothing if the format holds everything. @param {Export} file */
export function describeLeftOut(file) {
  const lost = file.left_out.map(([count, what]) => `${formatNumber(count)} ${what}`).join(", ");
  return lost && ` This format has no place for ${lost}.`;
}
