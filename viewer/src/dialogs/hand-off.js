// Opens the trace in Perfetto's UI or in speedscope, once the user has agreed. Neither learns this page's address,
// which holds the server's secret: the page sends no referrer, and speedscope gets a token for one file.

import { fetchBytes } from "../data/http.js";
import { hasTimeline } from "../state/store.js";
import { button, element, input } from "../util/dom.js";
import { field, openDialog, Outcome } from "./dialog.js";
import { describeLeftOut } from "./left-out.js";

/**
 * @import { Offers, Trace } from "../data/answers.js"
 * @import { Params } from "../data/http.js"
 * @import { Server } from "../data/source.js"
 */

const PING_MS = 100;
const TIMEOUT_MS = 60_000;

/**
 * A button for each site. `leave` is called before its dialog opens, and says what part is meant.
 * @param {Server} server @param {Offers} capabilities @param {Trace} trace @param {() => Params} leave
 */
export function handOffs(server, capabilities, trace, leave) {
  /** @param {"Perfetto" | "speedscope"} site @param {string} address */
  const to = (site, address) =>
    button("outlined", `Open in ${site}`, () => openHandOff(site, address, server, leave(), trace));
  return element(
    "div",
    "formats",
    to("Perfetto", capabilities.perfetto),
    to("speedscope", capabilities.speedscope),
  );
}

/** @param {"Perfetto" | "speedscope"} site @param {string} address @param {Server} server @param {Params} part @param {Trace} trace */
function openHandOff(site, address, server, part, trace) {
  const { body, signal, close } = openDialog("hand-off", `Open in ${site}`);
  const target = input("text", "Address", { value: address });
  const outcome = new Outcome();
  /** Kept for a second try, since a browser lets only a fresh click open a window. @type {((url: URL) => Promise<void>) | undefined} */
  let deliver;
  let leftOut = "";

  async function prepare() {
    if (site === "speedscope") {
      const file = await server.export({ to: "speedscope", handoff: true, ...part }, signal);
      leftOut = describeLeftOut(file);
      return async (/** @type {URL} */ url) => {
        const profile = new URL(file.url, location.href).href;
        // A title would replace the name of every thread.
        url.hash = `profileURL=${encodeURIComponent(profile)}`;
        openWindow(url).opener = null;
      };
    }
    const file = await server.export({ to: hasTimeline(trace) ? "perfetto" : "pprof", ...part }, signal);
    leftOut = describeLeftOut(file);
    const buffer = await fetchBytes(file.url, { signal });
    return async (/** @type {URL} */ url) => {
      const other = openWindow(url);
      outcome.progress("Waiting for Perfetto to load");
      await waitUntilReady(other, url.origin, signal);
      other.postMessage({ perfetto: { buffer, title: trace.title, fileName: file.name } }, url.origin, [
        buffer,
      ]);
    };
  }

  const confirm = button("primary", `Send to ${site}`, () =>
    outcome.during("Writing the trace", actions, async () => {
      if (!/^https?:\/\//.test(target.value) || !URL.canParse(target.value))
        throw new Error("The address must start with http:// or https://.");
      await (deliver ??= await prepare())(new URL(target.value));
      if (leftOut) cancel.textContent = "Done";
      else close();
      return `Sent to ${site}.${leftOut}`;
    }),
  );
  const cancel = button("outlined", "Cancel", close);
  const actions = element("span", "", confirm);
  body.append(
    element(
      "p",
      "warning",
      "This gives the trace's data to another site: names, arguments and file paths. That site's code can do with it what it likes.",
    ),
    field("Address", target),
    element(
      "p",
      "muted",
      "To use a copy of your own, change the address here, or start with ",
      element("code", "", `--${site.toLowerCase()}-url URL`),
    ),
    outcome.node,
    element("footer", "", cancel, actions),
  );
  cancel.focus();
}

/** @param {URL} url */
function openWindow(url) {
  const other = open(url);
  if (!other)
    throw new Error("The browser blocked the new window. The trace is ready now: press the button again.");
  return other;
}

/** Perfetto answers a ping once it is ready for a trace. @param {Window} other @param {string} origin @param {AbortSignal} signal */
async function waitUntilReady(other, origin, signal) {
  let isReady = false;
  addEventListener(
    "message",
    (event) => (isReady ||= event.source === other && event.origin === origin && event.data === "PONG"),
    { signal },
  );
  for (const deadline = Date.now() + TIMEOUT_MS; !isReady;) {
    signal.throwIfAborted();
    if (other.closed || Date.now() > deadline)
      throw new Error(
        `Perfetto did not answer at ${origin}. Check the address, or download the trace and open it there.`,
      );
    // Until it has loaded, the window is not yet at that origin.
    other.postMessage("PING", "*");
    await new Promise((resolve) => setTimeout(resolve, PING_MS));
  }
}
