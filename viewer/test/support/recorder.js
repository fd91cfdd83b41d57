// Runs the real `tracewell record` on a Python program that does what a test tells it to.

import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { BINARY, launch, scratchDirectory } from "./server.js";
import { eventually } from "./viewer.js";

/** The interpreter itself, since the processes of a shim such as pyenv's would be recorded too. */
export const PYTHON = execFileSync("python3", ["-c", "import sys; print(sys.executable)"], {
  encoding: "utf8",
}).trim();

/** Runs each line of its input, and ends with it. Its own calls are not recorded, only those of `work.py`. */
const DRIVER = `
import os, resource, sys, threading, types
from work import chatter, idle, spin

def named(name, function):
    names = {key: name for key in ("co_name", "co_qualname") if hasattr(function.__code__, key)}
    return types.FunctionType(function.__code__.replace(**names), function.__globals__)

def call(name, seconds, *inner):
    named(name, spin)(seconds, *[named(name, spin) for name in inner])

def thread(name, function):
    started = threading.Event()
    threading.Thread(target=named(function, idle), args=[started], name=name, daemon=True).start()
    started.wait()

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for line in sys.stdin:
    exec(line)
    print("done", flush=True)
`;

const WORK = `
import time

def spin(seconds, *inner):
    inner[0](seconds, *inner[1:]) if inner else time.sleep(seconds)

def idle(started):
    started.set()
    time.sleep(3600)

def tick():
    pass

def chatter(count):
    for _ in range(count):
        tick()
`;

/** Records calls until the test ends. With `--view` among the options, the result has its `url`. */
export async function record(t, ...options) {
  const directory = await scratchDirectory(t);
  const [path, driver, work] = ["run.tw", "driver.py", "work.py"].map((name) => join(directory, name));
  await writeFile(driver, DRIVER);
  await writeFile(work, WORK);
  const args = ["record", "-o", path, "--calls", "--include", work, "--no-gc", ...options];
  const env = { ...process.env, XDG_CACHE_HOME: directory };
  const { child } = await launch(t, [...args, "--", PYTHON, "-B", driver], { env });
  let errors = "";
  child.stderr.on("data", (text) => (errors += text));
  let unanswered = 0;
  createInterface(child.stdout).on("line", () => unanswered--);

  const recording = {
    path,
    /** Resolves when the program has run a line of Python. */
    async run(line) {
      child.stdin.write(`${line}\n`);
      unanswered++;
      await eventually(() => assert.equal(unanswered, 0, `the program did not run ${line}\n${errors}`));
    },
    /** The program ends after this line, if not by it. */
    end: (line = "") => child.stdin.end(line),
    resume: () => promisify(execFile)(BINARY, ["start", path]),
  };
  await recording.run("pass");
  if (options.includes("--view")) recording.url = await eventually(() => errors.match(/^http\S+$/m)[0]);
  return recording;
}
