// An attempt's live output. Only its tail is kept, which bounds memory use and rendering time.
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { sleepMs } from "../../../platform/wait.ts";
import { getJobRoute, getOutputRoute } from "../../paths.ts";
import type { OutputChunk } from "../../views/output.ts";
import { ActionButton } from "../components/action.tsx";
import { type ApiError, downloadFile, getJson, isOffline } from "../lib/api.ts";
import { PanelSection, ScrollArea } from "./section.tsx";

const MAX_LINES = 2000;
const MAX_CHARACTERS = 200_000;
const POLL_INTERVAL_MS = 200;

type OutputState = Omit<OutputChunk, "cursor">;

function appendChunk(previous: OutputState | undefined, chunk: OutputChunk): OutputState {
  const combinedText = (chunk.skipped ? "" : (previous?.text ?? "")) + chunk.text;
  const text = combinedText
    .slice(-MAX_CHARACTERS)
    .split("\n")
    .slice(-MAX_LINES - 1)
    .join("\n");
  return { ...chunk, text, skipped: chunk.skipped || Boolean(previous?.skipped) || text.length < combinedText.length };
}

function useOutput(path: string): OutputState | undefined {
  const [output, setOutput] = useState<OutputState>();
  useLayoutEffect(() => {
    const controller = new AbortController();
    async function pollOutput(): Promise<void> {
      for (
        let cursor = "";
        !controller.signal.aborted;
        await sleepMs(document.hidden ? 10 * POLL_INTERVAL_MS : POLL_INTERVAL_MS)
      ) {
        try {
          const chunk = await getJson<OutputChunk>(cursor ? `${path}&cursor=${cursor}` : path);
          if (chunk.cursor !== cursor || chunk.done) setOutput((previous) => appendChunk(previous, chunk));
          if (chunk.done || isOffline) return;
          cursor = chunk.cursor;
        } catch (error) {
          const { status, message } = error as ApiError;
          if (status) return setOutput({ text: message, skipped: false, done: true, pruned: false });
        }
      }
    }
    void pollOutput();
    return () => controller.abort();
  }, [path]);
  return output;
}

function describeEmptyOutput({ pruned, done }: OutputState): string {
  if (pruned) return "This output is old, and has been removed.";
  return done ? "It printed nothing." : "Nothing printed yet.";
}

interface Props {
  job: string;
  label: string;
  attempt: number;
  aside: ComponentChildren;
}

export function Log({ job, label, attempt, aside }: Props): VNode {
  const output = useOutput(getOutputRoute(job, attempt));
  const containerRef = useRef<HTMLDivElement>(null);
  const isAtBottom = useRef(true);
  useLayoutEffect(() => {
    if (isAtBottom.current && containerRef.current) containerRef.current.scrollTop = containerRef.current.scrollHeight;
  }, [output]);
  function handleScroll(): void {
    const { scrollHeight = 0, scrollTop = 0, clientHeight = 0 } = containerRef.current ?? {};
    isAtBottom.current = scrollHeight - scrollTop - clientHeight < 24;
  }
  const downloadLog = (): Promise<void> => downloadFile(`${getJobRoute(job)}/log?attempt=${attempt}`, `${label}.log`);
  const toolbar = (
    <>
      {output?.skipped && <span class="muted">Showing the end</span>}
      {aside}
      {output?.text && (
        <ActionButton icon="download" kind="quiet" run={downloadLog}>
          Full log
        </ActionButton>
      )}
    </>
  );
  return (
    <PanelSection title="Output" aside={toolbar}>
      {output?.text ? (
        <ScrollArea class="code log" label={`Output of ${label}`} containerRef={containerRef} onScroll={handleScroll}>
          {output.text}
        </ScrollArea>
      ) : (
        <p class="muted">{output ? describeEmptyOutput(output) : "\u00a0"}</p>
      )}
    </PanelSection>
  );
}
