// Records the actor of examples/slow_actor.py from the page at the given link, shows its timeline, and hands that to
// speedscope. Prints the lines of speedscope's list of threads.

import { launchChromium } from "../../../viewer/test/support/programs.js";

const browser = await launchChromium();
try {
  const context = await browser.newContext();
  context.setDefaultTimeout(90_000);
  const page = await context.newPage();
  const click = (name) => page.getByRole("button", { name }).click();
  await page.goto(process.argv[2]);
  await click("Record: Ranker (ranker)").catch(async (error) => {
    throw new Error(`The page says: ${await page.innerText("body")}`, { cause: error });
  });
  await page.getByLabel("Duration").fill("3");
  await click("Start recording");
  await click("Show timeline");
  await page.waitForSelector("body[data-state=drawn] #plot canvas");
  await click("Export");
  await click("Open in speedscope");
  const [speedscope] = await Promise.all([page.waitForEvent("popup"), click("Send to speedscope")]);
  await speedscope.getByText(/^\(\d+\/\d+\)$/).waitFor();
  await speedscope.keyboard.press("t");
  await speedscope.getByText("checkpoint").waitFor();
  console.log(JSON.stringify((await speedscope.innerText("body")).split(/\s*[\n\t]\s*| \(/)));
} finally {
  await browser.close();
}
