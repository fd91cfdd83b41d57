// Records a process on the server's machine or workers of its cluster, or dumps their stacks.

import { Server } from "../data/source.js";
import { button, choice, element, input } from "../util/dom.js";
import { formatCount, formatDuration } from "../util/format.js";
import { field, openDialog, Outcome } from "./dialog.js";
import { downloads } from "./export.js";
import { handOffs } from "./hand-off.js";

/**
 * @import { Offers, Process } from "../data/answers.js"
 * @import { Params } from "../data/http.js"
 * @typedef {{record: (settings: Params) => Promise<Server>, dump: (settings: Params) => Promise<{text: string}>}} Target
 */

const TICK_MS = 250;

/** @param {Server} server @param {Offers} capabilities */
export function openRecord(server, capabilities) {
  const dialog = openDialog("record", "Record a process");
  const pid = input("text", "Process", { placeholder: "A process id, or part of a command to look for" });
  const list = Object.assign(
    choice("Processes", [], (value) => (pid.value = value)),
    { size: 6 },
  );
  /** @type {Process[]} */
  let processes = [];
  function showProcesses() {
    const wanted = pid.value.trim().toLowerCase();
    const options = processes
      .filter(({ pid, command }) => `${pid} ${command}`.toLowerCase().includes(wanted))
      .map(({ pid, command, cpu_seconds: cpu }) => {
        const columns = [String(pid).padStart(7), `${cpu.toFixed(1)} s`.padStart(10), command];
        return new Option(columns.join("  ").replaceAll(" ", "\u00a0"), String(pid));
      });
    list.replaceChildren(...options);
  }

  /** @param {Params} settings */
  function withPid(settings) {
    const only = list.length === 1 && !/^\d+$/.test(pid.value.trim());
    return { pid: only ? list.options[0].value : pid.value, ...settings };
  }

  pid.addEventListener("input", showProcesses);
  dialog.body.append(field("Process", pid), list);
  const { outcome, actions } = addControls(dialog, capabilities, {
    record: (settings) => Server.record(withPid(settings)),
    dump: (settings) => server.dump(withPid(settings)),
  });
  pid.focus();
  void outcome.during("Listing the processes", actions, async () => {
    processes = await server.processes();
    showProcesses();
    return "";
  });
}

/**
 * Resolves when the dialog closes.
 * @param {Target & {name: string}} target @param {Offers} capabilities @param {boolean} dumps Whether to do so at once.
 */
export function openRecordOf(target, capabilities, dumps) {
  const dialog = openDialog("record", `Record ${target.name}`);
  const { actions } = addControls(dialog, capabilities, target);
  if (dumps) actions.querySelector("button")?.click();
  return new Promise((resolve) => dialog.signal.addEventListener("abort", resolve));
}

/** @param {{body: HTMLElement, signal: AbortSignal}} dialog @param {Offers} capabilities @param {Target} target */
function addControls({ body, signal }, capabilities, target) {
  const duration = input("number", "Duration", { value: "10", min: "1", max: "60" });
  const rate = input("number", "Rate", { value: "100", min: "1", max: "1000" });
  const options = ["Native frames", "GIL only", "Include idle", "Non-blocking"].map((name) =>
    input("checkbox", name),
  );
  const [native, gil, idle, nonblocking] = options;
  nonblocking.checked = true;
  native.addEventListener("change", () => native.checked && (nonblocking.checked = false));
  const outcome = new Outcome();
  const result = element("div", "result");

  function settings() {
    return {
      duration: duration.value,
      rate: rate.value,
      native: native.checked,
      gil: gil.checked,
      idle: idle.checked,
      blocking: !nonblocking.checked,
    };
  }

  async function record() {
    const recording = await target.record(settings());
    const [began, seconds] = [performance.now(), Number(duration.value)];
    for (let status; (status = await recording.status(TICK_MS)).state !== "ready";) {
      signal.throwIfAborted();
      if (status.error !== null) throw new Error(status.error);
      const done = (performance.now() - began) / 1000;
      if (done < seconds) outcome.progress(`Recording: ${Math.ceil(seconds - done)} s left`, done / seconds);
      else outcome.progress("Reading the recording");
    }
    const trace = await recording.trace();
    if (trace.samples === 0)
      throw new Error(
        "No sample was taken. If the process was waiting, choose “Include idle”, without “GIL only”.",
      );
    const show = (/** @type {string} */ view) => () => (location.hash = `trace=${recording.id}&view=${view}`);
    result.append(
      element(
        "div",
        "formats",
        button("primary", "Show timeline", show("timeline")),
        button("primary", "Show flame graph", show("flame")),
      ),
      element("h3", "", "Download"),
      downloads(recording, capabilities, () => ({}), outcome, signal),
      element("h3", "", "Another viewer"),
      handOffs(recording, capabilities, trace, () => ({})),
    );
    return `Recorded ${formatCount(trace.samples, "sample")} in ${formatDuration(trace.duration)}.`;
  }

  async function dump() {
    result.append(
      Object.assign(element("pre", "scrolls", (await target.dump(settings())).text), { tabIndex: 0 }),
    );
    return "";
  }

  /** @param {string} text @param {() => Promise<string>} work */
  function start(text, work) {
    result.replaceChildren();
    void outcome.during(text, actions, work);
  }

  const actions = element(
    "footer",
    "",
    button("outlined", "Dump stacks", () => start("Reading the stacks", dump)),
    button("primary", "Start recording", () => start("Starting", record)),
  );
  body.append(
    element("div", "row", field("Duration", duration, "s"), field("Rate", rate, "Hz")),
    element("div", "row", ...options.map((box) => element("label", "check", box, box.ariaLabel ?? ""))),
    actions,
    outcome.node,
    result,
  );
  return { outcome, actions };
}
