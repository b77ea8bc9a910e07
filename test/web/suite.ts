import { afterAll, test } from "bun:test";
import type { Browser } from "playwright-core";
import { chromiumPath, launchBrowser } from "./browser.ts";

/** Returns a `test` function whose tests share one browser. Without Chromium they are skipped, or fail in CI. */
export function createBrowserTest() {
  let browser: Promise<Browser> | undefined;
  afterAll(async () => (await browser)?.close());
  if (!chromiumPath) console.warn("SKIPPED: the dashboard's browser tests, because chromium is not on PATH");
  return (name: string, run: (browser: Browser) => Promise<void>) =>
    test.skipIf(!chromiumPath && !process.env.CI)(
      name,
      async () => {
        if (!chromiumPath) throw new Error("chromium is not on PATH, and CI may not skip the browser tests");
        browser ??= launchBrowser();
        await run(await browser);
      },
      300_000,
    );
}
