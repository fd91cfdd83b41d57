// What the tools share with the tests, outside a test.

import { launchChromium } from "../test/support/programs.js";

/** Runs `body` with a blank tab, and with a substitute for a test's context, whose clean-ups run when it ends. */
export async function inChromium(device, body) {
  const cleanUps = [];
  const browser = await launchChromium();
  try {
    const page = await browser.newPage(device);
    return await body(page, { after: (cleanUp) => cleanUps.push(cleanUp) }, browser);
  } finally {
    await browser.close();
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
  }
}
