// Runs Perfetto's trace processor (its 64-bit WebAssembly build) on one trace and one query.
//
// Usage: node perfetto.mjs ENGINE_DIRECTORY TRACE SQL
// The query gives a name and two integers for each row. NODE_PATH must lead to protobufjs.
// Prints {"load_s", "query_s", "totals"}; neither time includes starting the engine.

import { createReadStream, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { runInThisContext } from "node:vm";

const protobuf = createRequire(import.meta.url)("protobufjs");

// The fields of Perfetto's trace processor protocol that this program uses.
const Stream = protobuf
  .parse(
    `syntax = "proto3";
    message Stream { repeated Rpc rpcs = 1; }
    message Rpc {
      int32 request = 2; string fatalError = 5; bytes data = 101; Query query = 103;
      Status appended = 201; Result result = 203; Finalized finalized = 212;
    }
    message Query { string sql = 1; }
    message Status { string error = 2; }
    message Finalized { string error = 1; }
    message Result { string error = 2; repeated Batch batches = 3; }
    message Batch { repeated int32 cells = 1; repeated int64 integers = 2; string strings = 5; }`,
  )
  .root.lookupType("Stream");
const Request = { APPEND: 1, FINALIZE: 2, QUERY: 3 };
const Cell = { INTEGER: 2, STRING: 4 };
const CHUNK_BYTES = 16 << 20;

/** Loads the engine, which expects to be a web worker. Returns a function that makes one call. */
async function startEngine(directory) {
  class XMLHttpRequest {
    open(_method, name) {
      this.response = readFileSync(join(directory, name));
    }
    send() {}
  }
  Object.assign(globalThis, {
    self: globalThis,
    location: { href: "" },
    WorkerGlobalScope: class {},
    XMLHttpRequest,
  });
  // The engine refuses to start where it sees Node's `process`.
  const source = readFileSync(join(directory, "engine_bundle.js"), "utf8");
  runInThisContext(`(process) => {${source}\n}`)(undefined);
  // It finishes starting in promise callbacks.
  await new Promise((resolve) => setImmediate(resolve));

  const replies = [];
  const port = { postMessage: (bytes) => replies.push(bytes) };
  globalThis.onmessage({ data: port });
  return (rpc) => {
    port.onmessage({ data: Stream.encode({ rpcs: [rpc] }).finish() });
    const { rpcs } = Stream.decode(Buffer.concat(replies.splice(0)));
    for (const { fatalError, appended, finalized, result } of rpcs) {
      const error = fatalError || (appended ?? finalized ?? result)?.error;
      if (error) throw new Error(error);
    }
    return rpcs;
  };
}

function* rows(batch) {
  const values = {
    [Cell.INTEGER]: batch.integers.map(Number).values(),
    [Cell.STRING]: batch.strings.split("\0").values(),
  };
  const cells = batch.cells.map((type) => values[type]?.next().value ?? null);
  for (let at = 0; at < cells.length; at += 3) yield cells.slice(at, at + 3);
}

async function main(directory, trace, sql) {
  const call = await startEngine(directory);
  const started = performance.now();
  for await (const data of createReadStream(trace, { highWaterMark: CHUNK_BYTES })) {
    call({ request: Request.APPEND, data });
  }
  call({ request: Request.FINALIZE });
  const loaded = performance.now();
  const replies = call({ request: Request.QUERY, query: { sql } });
  const answered = performance.now();

  const batches = replies.flatMap((reply) => reply.result.batches);
  const report = {
    load_s: (loaded - started) / 1000,
    query_s: (answered - loaded) / 1000,
    totals: batches.flatMap((batch) => [...rows(batch)]),
  };
  console.log(JSON.stringify(report));
}

try {
  await main(...process.argv.slice(2));
} catch (error) {
  console.error(String(error).split("\n")[0]);
  process.exitCode = 1;
}
