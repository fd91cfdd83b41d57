// Runs the real `tracewell view`.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const BINARY =
  process.env.TRACEWELL ?? fileURLToPath(new URL("../../../target/release/tracewell", import.meta.url));

/** Serves `file`, or standard input for `-`, until the test ends. */
export async function serve(t, file) {
  const child = spawn(BINARY, ["view", file, "--no-open"]);
  await once(child, "spawn").catch((cause) => {
    throw new Error(`cannot run ${BINARY}: build it with "cargo build --release", or set TRACEWELL`, {
      cause,
    });
  });
  const closed = once(child, "close");
  t.after(() => {
    child.stdin.destroy();
    child.kill("SIGKILL");
    return closed;
  });
  let errors = "";
  child.stderr.on("data", (text) => (errors += text));
  for await (const url of createInterface(child.stdout)) return { url, stdin: child.stdin };
  await closed;
  throw new Error(`tracewell printed no URL: ${errors}`);
}

/** Serves a trace, given as an object or as the text of its file. Resolves to its URL. */
export async function serveTrace(t, trace) {
  const folder = await mkdtemp(join(tmpdir(), "tracewell-viewer-"));
  t.after(() => rm(folder, { recursive: true }));
  const file = join(folder, "trace.json");
  await writeFile(file, typeof trace === "string" ? trace : JSON.stringify(trace));
  return (await serve(t, file)).url;
}
