// Finds the browsers, and starts Chromium so that it reaches nothing but this machine.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  // Perfetto's UI would look for extensions on the internet.
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  "--disable-background-networking",
  "--disable-component-update",
];

function find(variable, ...names) {
  const candidates = process.env.PATH.split(delimiter).flatMap((directory) =>
    names.map((name) => join(directory, name)),
  );
  const path = process.env[variable] ?? candidates.find(existsSync);
  assert.ok(path, `no ${names[0]} on PATH: install it, or set ${variable}`);
  return path;
}

export function launchChromium() {
  const executablePath = find("CHROMIUM", "chromium", "chromium-browser", "google-chrome");
  return chromium.launch({ executablePath, args: FLAGS });
}

export const findFirefox = () => find("FIREFOX", "firefox", "firefox-esr");
