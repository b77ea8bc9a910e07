// The gateway's script format and its request records.

/** One model response. Tool actions are translated to the tools that the calling CLI offers. */
export type ModelAction = (
  | { say: string }
  | { run: string }
  | { read: string }
  | { write: string; content: string }
  | { tool: string; input: unknown }
  | ErrorAction
) & {
  /** Delays the response until `Gateway.release` is called with this name. */
  hold?: string;
  usage?: TokenCounts;
};

export interface ErrorAction {
  /** The HTTP status. */
  error: number;
  message?: string;
  /** Merged into the `error` object of the body, for a provider's own `type`, `code` or reset time. */
  fields?: Record<string, unknown>;
  headers?: Record<string, string>;
}

export interface TokenCounts {
  input: number;
  output: number;
}

/** The newest rule whose `when` occurs in the prompt supplies `steps`, one per request, then the default action. */
export interface ScriptRule {
  when: string;
  steps: ModelAction[];
  /** Removes the rule after its last action. */
  once?: boolean;
}

export type Protocol = "anthropic" | "responses" | "chat";

export interface ModelRequest {
  protocol: Protocol;
  model: string;
  effort: string | undefined;
  /** The API key that was sent. */
  key: string;
  /** The user messages of this turn. */
  prompt: string;
  /** The tool results of this turn, in order. */
  toolResults: string[];
  /** The full request text: system prompt, earlier turns and the current turn. */
  text: string;
  tools: string[];
  /** True for a CLI's internal request, such as title generation. Rules do not apply to it. */
  isAuxiliary: boolean;
  /** `held` until the response is sent; `dropped` if the client disconnected first. */
  state: "held" | "answered" | "dropped";
}

/** Returns an action that ends a gitmoot job with `result`. */
export function buildResultAction(result: Record<string, unknown>): ModelAction {
  return { say: JSON.stringify({ gitmoot_result: result }) };
}
