import { useLayoutEffect } from "preact/hooks";
import { createObservable, type Observable } from "./observable.ts";

/** Set to a new object on every navigation, even to the same URL. */
export const currentUrl: Observable<URL> = createObservable(new URL(location.href));

export function navigateTo(href: string, { replace = false } = {}): void {
  const url = new URL(href, location.href);
  const hasPathChanged = url.pathname !== location.pathname;
  if (replace || url.href === location.href) history.replaceState(null, "", url);
  else history.pushState(null, "", url);
  if (hasPathChanged) scrollTo({ top: 0, behavior: "instant" });
  currentUrl.set(url);
}

/** Handles internal links and Back and Forward on the client, without a page load. */
export function startRouter(): void {
  currentUrl.set(new URL(location.href));
  // Deferred, because after popstate the browser scrolls to the fragment, which clears the focus.
  addEventListener("popstate", () => setTimeout(() => currentUrl.set(new URL(location.href))));
  document.addEventListener("click", (event) => {
    const href = (event.target as Element).closest("a")?.getAttribute("href");
    const isModifiedClick = event.button !== 0 || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey;
    if (!href || !/^[/#]/.test(href) || isModifiedClick || event.defaultPrevented) return;
    event.preventDefault();
    navigateTo(href);
  });
}

export function appendQuery(path: string, query: Record<string, string | number | null | undefined>): string {
  const entries = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return entries.length > 0 ? `${path}?${new URLSearchParams(entries)}` : path;
}

export const getRunHref = (id: string): string => `/runs/${encodeURIComponent(id)}`;

export function useTitle(title: string | undefined): void {
  useLayoutEffect(() => {
    document.title = title ? `${title} · gitmoot` : "gitmoot";
  }, [title]);
}
