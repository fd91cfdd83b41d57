// Traces in the Chrome Trace Event format, whose times are microseconds.

export const MS = 1e6;

export function slice(name, ts, dur, rest) {
  return { ph: "X", pid: 1, tid: 1, name, ts, dur, ...rest };
}

export function threadName(pid, tid, name) {
  return { ph: "M", pid, tid, name: "thread_name", args: { name } };
}

export function processName(pid, name) {
  return { ph: "M", pid, name: "process_name", args: { name } };
}

export function repeat(count, make) {
  return Array.from({ length: count }, (_, i) => make(i));
}

export const LONG_NAME = "a name that is much too long for the slice that bears it";

/** 100 ms in two processes, with nesting, a flow, an instant, a counter and a slice that never ends. */
export const shop = {
  traceEvents: [
    processName(1, "shop"),
    threadName(1, 1, "main"),
    slice("serve", 0, 100_000),
    slice("parse", 10_000, 20_000, { cat: "http", args: { path: "/cart", sizes: [1, 2] } }),
    slice("decode", 12_000, 8_000),
    slice("render", 40_000, 30_000),
    slice(LONG_NAME, 42_000, 10_000),
    slice("parse", 75_000, 10_000),
    slice("tiny", 60_000, 2),
    { ph: "i", pid: 1, tid: 1, name: "tick", ts: 90_000, s: "t" },
    ...[
      [0, 10],
      [25_000, 80],
      [50_000, 40],
      [50_001, 100],
      [50_002, 40],
    ].map(([ts, value]) => ({
      ph: "C",
      pid: 1,
      name: "queue",
      ts,
      args: { value },
    })),
    processName(2, "database"),
    threadName(2, 2, "worker"),
    slice("query", 50_000, 15_000, { pid: 2, tid: 2 }),
    { ph: "B", pid: 2, tid: 2, name: "vacuum", ts: 80_000 },
    { ph: "s", pid: 1, tid: 1, id: 1, cat: "rpc", name: "call", ts: 41_000 },
    { ph: "f", pid: 2, tid: 2, id: 1, cat: "rpc", name: "call", ts: 51_000, bp: "e" },
  ],
};

/** Three steps of 30 ms. In each the host launches a kernel, which runs for 10 ms; the last one's runs for 20. */
export const training = {
  traceEvents: [
    processName(1, "trainer"),
    threadName(1, 1, "idler"),
    threadName(1, 2, "main"),
    processName(2, "gpu"),
    slice("nap", 0, 90_000),
    ...repeat(40, (i) => slice("poll", 2000 * i, 10, { tid: 3 })),
    ...repeat(3, (i) => {
      const [ts, args] = [30_000 * i, { correlation: i + 1 }];
      return [
        slice(`ProfilerStep#${i + 7}`, ts, 30_000, { tid: 2, cat: "user_annotation" }),
        slice("model.py(12): forward", ts + 1000, 20_000, { tid: 2, cat: "python_function" }),
        slice("launch", ts + 2000, 5000, { tid: 2, cat: "cuda_runtime", args }),
        slice(`gemm${i}`, ts + 10_000, i < 2 ? 10_000 : 20_000, {
          pid: 2,
          tid: 7,
          cat: "kernel",
          args: { ...args, device: 0, stream: 7 },
        }),
      ];
    }).flat(),
  ],
};

/** Samples a millisecond apart on two threads. The first is in `lex` for 3 ms, and then in `draw` for 7. */
export const sampled = {
  stackFrames: {
    1: { name: "main" },
    2: { name: "parse", parent: "1" },
    3: { name: "lex", parent: "2" },
    4: { name: "draw", parent: "1" },
  },
  traceEvents: [
    ...repeat(11, (i) => ({
      ph: "P",
      pid: 1,
      tid: 1,
      name: "cpu",
      ts: 1000 * i,
      sf: i < 3 ? "3" : i < 10 ? "4" : "1",
    })),
    ...repeat(5, (i) => ({ ph: "P", pid: 1, tid: 2, name: "cpu", ts: 1000 * i, sf: "2" })),
  ],
};
