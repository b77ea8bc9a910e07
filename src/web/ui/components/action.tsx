// Buttons that send a request to the daemon, and the toast that displays their errors.
import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { isOffline } from "../lib/api.ts";
import { formatSentence } from "../lib/format.ts";
import { createObservable } from "../lib/observable.ts";
import { Icon, type IconName } from "./icon.tsx";

const toastMessage = createObservable("");

export function Toast(): VNode {
  const message = toastMessage.use();
  return (
    <div class="toast-place" role="alert">
      {message && (
        <div class="toast" data-tone="failed">
          <Icon name="failed" />
          <p>{formatSentence(message)}</p>
          <button type="button" class="button quiet" aria-label="Close" onClick={() => toastMessage.set("")}>
            <Icon name="close" />
          </button>
        </div>
      )}
    </div>
  );
}

/** Runs one action at a time. Calls `reportError` with "" before the action, and with the message if it throws. */
export function useAsyncAction(
  reportError: (message: string) => void = toastMessage.set,
): [boolean, (action: () => unknown) => void] {
  const [isPending, setIsPending] = useState(false);
  async function runAction(action: () => unknown): Promise<void> {
    if (isPending) return;
    setIsPending(true);
    reportError("");
    try {
      await action();
    } catch (error) {
      reportError((error as Error).message);
    } finally {
      setIsPending(false);
    }
  }
  return [isPending, runAction];
}

interface Props {
  run(): unknown;
  id?: string;
  icon?: IconName;
  kind?: "primary" | "danger" | "quiet";
  /** For irreversible actions: the first click shows this label, and a second click calls `run`. */
  confirm?: string;
  children: ComponentChildren;
}

export function ActionButton({ run, id, icon, kind, confirm, children }: Props): VNode | null {
  const [isPending, runAction] = useAsyncAction();
  const [isConfirming, setIsConfirming] = useState(false);
  if (isOffline) return null;
  function handleClick(): void {
    setIsConfirming(Boolean(confirm) && !isConfirming);
    if (!confirm || isConfirming) runAction(run);
  }
  // Uses `aria-disabled`, because `disabled` would remove the keyboard focus.
  return (
    <button
      type="button"
      id={id}
      class={`button ${kind ?? ""}`}
      aria-disabled={isPending}
      onClick={handleClick}
      onBlur={() => setIsConfirming(false)}
    >
      {icon && <Icon name={icon} />}
      {isConfirming ? confirm : children}
    </button>
  );
}
