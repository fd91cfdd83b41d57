// A reverse proxy on another loopback port, which serves the viewer under a path prefix.

import { once } from "node:events";
import { createServer, request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

const PREFIX = "/user/ada/proxy/8123";

/**
 * The result's `url` leads to `target` through the proxy. Between its `cut` and `restore` every connection is dropped,
 * and while its `gate` is a pending promise requests wait for it. Its `delay` adds latency, in ms. Like
 * many proxies, it does not pass on that a request was dropped.
 */
export async function startProxy(t, target, { strip = true } = {}) {
  const { hostname, port, pathname } = new URL(target);
  let isCut = false;
  const proxy = {
    url: "",
    gate: null,
    delay: 0,
    bytes: 0,
    cut() {
      isCut = true;
      server.closeAllConnections();
    },
    restore() {
      isCut = false;
    },
  };
  const server = createServer(async (incoming, outgoing) => {
    await proxy.gate;
    if (proxy.delay) await sleep(proxy.delay);
    if (isCut) return outgoing.destroy();
    if (!incoming.url.startsWith(`${PREFIX}/`)) return outgoing.writeHead(404).end();
    const path = strip ? incoming.url.slice(PREFIX.length) : incoming.url;
    const { method, headers } = incoming;
    const forwarded = request({ hostname, port, path, method, headers }, (answer) => {
      answer.on("data", (chunk) => (proxy.bytes += chunk.length));
      answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers));
    });
    incoming.pipe(forwarded.on("error", () => outgoing.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  proxy.url = `http://127.0.0.1:${server.address().port}${PREFIX}${pathname}`;
  return proxy;
}
