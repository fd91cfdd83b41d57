// Runs the real `tracewell view`.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

export const BINARY =
  process.env.TRACEWELL ?? fileURLToPath(new URL("../../../target/release/tracewell", import.meta.url));

/** Runs tracewell until the test ends. */
export async function launch(t, args, options) {
  const child = spawn(BINARY, args, options);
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
  return { child, closed };
}

/** Serves `files`, or standard input for `-`, until the test ends. */
export async function serve(t, ...files) {
  const { child, closed } = await launch(t, ["view", ...files, "--no-open"]);
  let errors = "";
  child.stderr.on("data", (text) => (errors += text));
  for await (const url of createInterface(child.stdout)) return { url, stdin: child.stdin };
  await closed;
  throw new Error(`tracewell printed no URL: ${errors}`);
}

/** A folder that lasts until the test ends. */
export async function scratchFolder(t) {
  const folder = await mkdtemp(join(tmpdir(), "tracewell-viewer-"));
  t.after(() => rm(folder, { recursive: true }));
  return folder;
}

/** Serves a trace, given as an object or as the text of its file. Resolves to its URL. */
export function serveTrace(t, trace) {
  return serveFiles(t, { "trace.json": trace });
}

/** Serves several traces as one, given by the names of their files. */
export async function serveFiles(t, traces) {
  const folder = await scratchFolder(t);
  for (const [name, trace] of Object.entries(traces))
    await writeFile(join(folder, name), typeof trace === "string" ? trace : JSON.stringify(trace));
  return (await serve(t, ...Object.keys(traces).map((name) => join(folder, name)))).url;
}
