// The command that an agent runs for each hook. It only forwards the event to the runner. It prints nothing and always
// exits with 0, because agents interpret a hook's output and exit code as instructions.
import { readWithLimit } from "../../platform/files.ts";
import { connectUnix } from "../../platform/pty-socket.ts";
import { sleepMs } from "../../platform/wait.ts";
import { createFramedListener, type HookEvent, type RunnerRequest, type RunnerResponse } from "../protocol.ts";

const RESPONSE_TIMEOUT_MS = 3000;

/** Claude Code's hook events. Codex uses the same, and gitmoot's extension for pi copies them. */
const HOOK_KINDS = new Map<unknown, [HookEvent["kind"], textField?: string]>([
  ["SessionStart", ["session"]],
  ["UserPromptSubmit", ["prompt", "prompt"]],
  ["Stop", ["stop", "last_assistant_message"]],
  ["StopFailure", ["stop"]],
  ["SessionName", ["name", "name"]],
]);

function parseHook(json: string): HookEvent | undefined {
  const input = JSON.parse(json) as Record<string, unknown>;
  const getStringField = (name = ""): string | undefined => (typeof input[name] === "string" ? input[name] : undefined);
  const [kind, textField] = HOOK_KINDS.get(input.hook_event_name) ?? [];
  // Ignore a subagent's events: they do not belong to the main conversation.
  if (!kind || getStringField("agent_id")) return undefined;
  const failed = input.hook_event_name === "StopFailure";
  const error = failed ? getStringField("last_assistant_message") || getStringField("error") || "unknown" : undefined;
  return {
    kind,
    error,
    conversation: getStringField("session_id"),
    transcript: getStringField("transcript_path"),
    text: getStringField(textField),
  };
}

/** An event can hold a whole prompt or answer. A larger one is dropped, and the screen decides the status. */
const MAX_EVENT_BYTES = 16 << 20;

export async function forwardHook(socket: string): Promise<void> {
  try {
    const event = parseHook(readWithLimit(0, MAX_EVENT_BYTES)?.toString() ?? "{}");
    if (!event) return;
    // Waiting for the response keeps one agent's events in order.
    const { promise, resolve } = Promise.withResolvers<void>();
    const createSocketListener = createFramedListener<RunnerResponse, RunnerRequest>((channel) => {
      channel.send({ type: "hook", event });
      return { onMessage: () => resolve(), onClose: resolve };
    });
    await connectUnix(socket, createSocketListener);
    await Promise.race([promise, sleepMs(RESPONSE_TIMEOUT_MS)]);
  } catch {}
}
