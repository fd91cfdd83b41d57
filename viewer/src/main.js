// Waits for the trace, then puts the panels on the page. `data-state` on the body tells scripts how far that is.

import { backOff, HttpSource, LONGEST_WAIT_MS, retryMessage } from "./data/source.js";
import { mountDetails } from "./panels/details.js";
import { mountFlame } from "./panels/flame.js";
import { mountNotice } from "./panels/notice.js";
import { mountProblems } from "./panels/problems.js";
import { hideSplash, showEmpty, showFailure, showProgress, showWaiting } from "./panels/splash.js";
import { mountLiveSign, mountToolbar, mountViewSwitch, showTitle } from "./panels/toolbar.js";
import { mountTooltip } from "./panels/tooltip.js";
import { Layout } from "./state/layout.js";
import { followRecording } from "./state/live.js";
import { Store } from "./state/store.js";
import { firstWindow } from "./state/time-window.js";
import { mountTimeline } from "./timeline/timeline.js";
import { byId } from "./util/dom.js";

/**
 * @import { Source, Trace } from "./data/source.js"
 * @import { Preload } from "./state/live.js"
 */

const PROGRESS_INTERVAL_MS = 200;

/**
 * Null if loading failed. The server exits soon after a failure, so a long request is kept open to hear of
 * it, beside the short ones that show progress. A server that does not answer is asked again.
 * @param {Source} source
 */
async function waitForTrace(source) {
  for (let failures = 0; ;) {
    const waiting = new AbortController();
    const outcome = source.status(LONGEST_WAIT_MS).finally(() => waiting.abort());
    // What goes wrong here goes wrong for `outcome` too, which reports it.
    followProgress(source, waiting.signal).catch(() => {});
    try {
      const status = await outcome;
      failures = 0;
      showTitle(status.title);
      if (status.state === "ready") return await source.trace();
      if (status.state === "failed") {
        showFailure(`Cannot open ${status.title}`, status.error ?? "");
        return null;
      }
    } catch (error) {
      showFailure("No answer from tracewell", retryMessage(error));
      await backOff(++failures);
    }
  }
}

/** @param {Source} source @param {AbortSignal} signal */
async function followProgress(source, signal) {
  for (;;) {
    const status = await source.status(PROGRESS_INTERVAL_MS);
    if (signal.aborted || status.state !== "loading") return;
    showTitle(status.title);
    showProgress(status);
  }
}

/** @param {Trace} trace */
function viewsOf({ slices, counters, samples, untimed_samples: untimed }) {
  return { hasFlame: untimed > 0, hasTimeline: untimed === 0 || slices + counters + samples > untimed };
}

/** @param {Source} source @param {Trace} trace */
function showTrace(source, trace) {
  const store = new Store({
    trace,
    live: trace.live,
    view: viewsOf(trace).hasTimeline ? "timeline" : "flame",
    layout: new Layout(trace),
    window: firstWindow(trace),
    scroll: 0,
    size: { width: 0, height: 0 },
    pointer: null,
    hover: null,
    selection: null,
    problemsShown: true,
    fault: null,
  });
  mountLiveSign(store);
  mountProblems(store);

  let isMounted = false;
  /** @type {Preload | undefined} */
  let preload;
  store.watch(["trace", "live", "fault"], ({ trace, live, fault }) => {
    if (isMounted) return;
    if (trace.tracks.name.length > 0) {
      isMounted = true;
      hideSplash();
      preload = mountViews(store, source);
      return;
    }
    if (fault) showFailure("Nothing to show", fault);
    else (live ? showWaiting : showEmpty)(trace.title);
    setPageState("drawn");
  });
  void followRecording(store, source, async (state) => preload?.(state));
}

/** Returns the timeline's way to preload, if there is a timeline. @param {Store} store @param {Source} source */
function mountViews(store, source) {
  const { hasFlame, hasTimeline } = viewsOf(store.state.trace);
  store.watch(["view"], ({ view }) => (document.body.dataset.view = view));
  mountToolbar(store);
  if (hasFlame) {
    byId("flame").hidden = byId("flame-hints").hidden = false;
    mountFlame(store, source, () => setPageState("drawn"));
  }
  if (!hasTimeline) return undefined;
  if (hasFlame) mountViewSwitch(store);
  byId("timeline").hidden = byId("hints").hidden = false;
  mountNotice(store);
  mountDetails(store, source);
  mountTooltip(store, source);
  return mountTimeline(store, source, () => setPageState("drawn"));
}

/** @param {"drawn" | "failed"} state */
function setPageState(state) {
  if (document.body.dataset.state !== state) document.body.dataset.state = state;
}

const source = new HttpSource();
const trace = await waitForTrace(source);
if (trace) showTrace(source, trace);
else setPageState("failed");
