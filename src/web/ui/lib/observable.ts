import { useLayoutEffect, useState } from "preact/hooks";

/** A value outside the component tree. `use` is a hook that re-renders its component when the value changes. */
export interface Observable<T> {
  get(): T;
  set(value: T): void;
  use(): T;
}

export function createObservable<T>(initial: T): Observable<T> {
  let current = initial;
  const subscribers = new Set<(value: T) => void>();
  return {
    get: () => current,
    set(value) {
      current = value;
      for (const notify of subscribers) notify(value);
    },
    use() {
      const [, notify] = useState(current);
      useLayoutEffect(() => {
        subscribers.add(notify);
        notify(current);
        return () => void subscribers.delete(notify);
      }, []);
      return current;
    },
  };
}
