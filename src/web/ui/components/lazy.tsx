import type { FunctionComponent, VNode } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { createObservable } from "../lib/observable.ts";
import { Notice } from "./layout.tsx";

function LoadError(): VNode {
  return (
    <Notice tone="failed">
      This part of the page could not be loaded. Reload the page once the daemon is running.
    </Notice>
  );
}

/** Returns a component that calls `load` to fetch its code when it is mounted. */
export function createLazyComponent<Props extends object>(
  load: () => Promise<FunctionComponent<Props>>,
): FunctionComponent<Props> {
  const loaded = createObservable<{ Component?: FunctionComponent<Props> }>({});
  return (props) => {
    useLayoutEffect(() => {
      void load()
        .catch(() => LoadError)
        .then((Component) => loaded.set({ Component }));
    }, []);
    const { Component } = loaded.use();
    return Component ? <Component {...props} /> : <div class="loading" />;
  };
}
