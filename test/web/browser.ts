// Debian's Chromium, signed in to a lab's dashboard.
import { type Browser, type BrowserContextOptions, chromium } from "playwright-core";
import { findExecutable } from "../../src/platform/exec.ts";
import type { Lab } from "../support/lab.ts";

export const chromiumPath = findExecutable("chromium") ?? findExecutable("chromium-browser");

export function launchBrowser() {
  const noNetworkFlags = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
  ];
  return chromium.launch({
    executablePath: chromiumPath,
    args: ["--disable-gpu", "--no-first-run", ...noNetworkFlags],
  });
}

/**
 * Opens the link from `gitmoot dashboard [id]` in a new browser context. `problems` collects script errors,
 * content security policy violations, and requests to any origin other than the daemon's.
 */
export async function openDashboard(browser: Browser, lab: Lab, id?: string, options: BrowserContextOptions = {}) {
  const { url, link } = await lab.runGitmootJson<{ url: string; link: string }>("dashboard", ...(id ? [id] : []));
  const context = await browser.newContext({ viewport: { width: 1280, height: 860 }, baseURL: url, ...options });
  context.setDefaultTimeout(60_000);
  lab.onStop(() => context.close());
  const page = await context.newPage();
  const problems: string[] = [];
  page.on("pageerror", (error) => problems.push(String(error.stack)));
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && problems.push(message.text()));
  page.on("request", (request) => {
    if (/^http/.test(request.url()) && !request.url().startsWith(url)) problems.push(`fetched ${request.url()}`);
  });
  await page.goto(link);
  return { page, url, problems };
}
