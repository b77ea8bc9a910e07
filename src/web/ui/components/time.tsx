import type { VNode } from "preact";
import { formatDuration } from "../../../platform/duration.ts";
import { isOffline } from "../lib/api.ts";
import { createObservable } from "../lib/observable.ts";

const secondTicks = createObservable(0);
const quarterMinuteTicks = createObservable(0);
if (!isOffline) {
  setInterval(() => {
    secondTicks.set(secondTicks.get() + 1);
    if (secondTicks.get() % 15 === 0) quarterMinuteTicks.set(secondTicks.get());
  }, 1000);
}

const formatSpacedDuration = (ms: number): string => formatDuration(ms).replace(/([a-z])(\d)/, "$1 $2");

export function RelativeTime({ at }: { at: string | null }): VNode | null {
  quarterMinuteTicks.use();
  if (!at) return null;
  const elapsedMs = Date.now() - Date.parse(at);
  // Computed on demand, because loading the locale would delay the first paint.
  const formatAbsoluteTime = (): string => new Date(at).toLocaleString();
  const relative = elapsedMs < 60_000 ? "just now" : `${formatSpacedDuration(elapsedMs).split(" ")[0]} ago`;
  return (
    <time
      dateTime={at}
      onPointerEnter={({ currentTarget }) => currentTarget.setAttribute("title", formatAbsoluteTime())}
    >
      {isOffline ? formatAbsoluteTime() : relative}
    </time>
  );
}

function LiveElapsedTime({ from }: { from: string }): VNode {
  secondTicks.use();
  const elapsedMs = Date.now() - Date.parse(from);
  return <>{elapsedMs < 1000 ? "0s" : formatSpacedDuration(elapsedMs)}</>;
}

/** The duration from `started_at` to `ended_at`, or to the current time if `ended_at` is null. */
export function ElapsedTime({
  range,
}: {
  range: { started_at: string | null; ended_at: string | null };
}): VNode | null {
  const { started_at: from, ended_at: to } = range;
  if (!from || (isOffline && !to)) return null;
  return (
    <span class="elapsed">
      {to ? formatSpacedDuration(Date.parse(to) - Date.parse(from)) : <LiveElapsedTime from={from} />}
    </span>
  );
}
