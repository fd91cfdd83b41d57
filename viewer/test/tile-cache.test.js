import assert from "node:assert/strict";
import { test } from "node:test";
import { TileCache } from "../src/data/tile-cache.js";
import { tileSpan } from "../src/data/tile-format.js";

test("surroundings that outweigh the cache are not fetched for ever", async () => {
  let requests = 0;
  const source = {
    async tiles(_, batch) {
      requests++;
      return batch.map(() => ({ tile: {}, bytes: 70_000 }));
    },
  };
  const cache = new TileCache(source, {}, "", () => {});
  function around() {
    const missing = [];
    cache.cover({ track: 0, band: 0 }, { level: 0, from: 0, to: 1000 * tileSpan(0) }, missing);
    return missing;
  }
  for (let frame = 0; frame < 20; frame++) await cache.prefetch("a view", around);
  assert.equal(requests, 2);
  await cache.prefetch("another view", around);
  assert.equal(requests, 3);
});
