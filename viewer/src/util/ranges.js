// Lists of ids, written as `0-3,7`.

/** @param {number[]} ids Ascending. */
export function formatRanges(ids) {
  const firsts = ids.filter((id, i) => ids[i - 1] !== id - 1);
  const lasts = ids.filter((id, i) => ids[i + 1] !== id + 1);
  return firsts.map((first, i) => (first === lasts[i] ? first : `${first}-${lasts[i]}`)).join();
}

/** The ids below `count`, ascending. Invalid ids are ignored. @param {string} text @param {number} count */
export function parseRanges(text, count) {
  const isListed = new Uint8Array(count);
  for (const [, first, last = first] of text.matchAll(/(\d+)(?:-(\d+))?/g))
    isListed.fill(1, Number(first), Number(last) + 1);
  return [...isListed.keys()].filter((id) => isListed[id]);
}
