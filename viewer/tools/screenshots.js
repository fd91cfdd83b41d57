// Makes the screenshots in docs/, from the example's trace. TRACEWELL names the binary.

import { fileURLToPath } from "node:url";
import { serve } from "../test/support/server.js";
import { recordText, Viewer } from "../test/support/viewer.js";
import { inChromium } from "./session.js";

const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

const SCREENSHOTS = {
  async timeline(viewer) {
    await viewer.goTo("time=280000000..560000000&folded=0");
    await viewer.label("280 ms in view");
    await viewer.settled();
    await viewer.clickLabel(/^receive/);
    await viewer.shows("#same-name", /Median/);
  },
  async area(viewer) {
    await viewer.page.emulateMedia({ colorScheme: "dark" });
    await viewer.goTo("folded=0&area=300000000..500000000");
    await viewer.shows("#area header", /slices/);
  },
  async sandwich(viewer) {
    await viewer.type("3");
    await viewer.page.locator("#sandwich th:has-text('Total') button").click();
    await viewer.page.locator("#sandwich td button", { hasText: /^download / }).click();
    await viewer.label(/^receive/);
  },
};

await inChromium({ viewport: { width: 1280, height: 720 } }, async (page, context) => {
  const { url } = await serve(context, inRepository("examples/pipeline.json.gz"));
  await page.addInitScript(recordText);
  for (const [name, arrange] of Object.entries(SCREENSHOTS)) {
    await page.emulateMedia({ colorScheme: "light" });
    await page.goto("about:blank");
    await page.goto(url);
    await arrange(await Object.assign(new Viewer(page), { takesTopmost: true }).drawn());
    await page.mouse.move(0, 0);
    await page.waitForFunction(() => !document.querySelector("[aria-busy=true], #tooltip:not([hidden])"));
    await page.screenshot({ path: inRepository(`docs/${name}.png`) });
  }
});
