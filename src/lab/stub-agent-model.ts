// The stub's client for the Messages API.
import { describeError } from "../platform/errors.ts";
import { sleepMs } from "../platform/wait.ts";
import type { ToolInput } from "./stub-agent-tools.ts";

export type Block = { type: "text"; text: string } | { type: "tool_use"; id: string; name: string; input: ToolInput };
export type ModelResponse = { block: Block; input: number; output: number } | { status: number | null; error: string };

interface StreamEvent {
  type: string;
  message: { usage: { input_tokens: number } };
  content_block: Block;
  delta: { text: string; partial_json: string };
  usage: { output_tokens: number };
}

const MAX_RETRIES = 10;

/** Assumes one content block with one delta, which is what the gateway sends. */
function parseStream(stream: string): ModelResponse {
  const events: StreamEvent[] = [...stream.matchAll(/^data: ([^\n]*)/gm)].map(([, data = ""]) => JSON.parse(data));
  const getEvent = (type: string): StreamEvent => events.find((event) => event.type === type) as StreamEvent;
  const start = getEvent("content_block_start").content_block;
  const { text, partial_json: json } = getEvent("content_block_delta").delta;
  return {
    block: start.type === "text" ? { ...start, text } : { ...start, input: JSON.parse(json) },
    input: getEvent("message_start").message.usage.input_tokens,
    output: getEvent("message_delta").usage.output_tokens,
  };
}

async function sendRequest(body: object): Promise<ModelResponse> {
  const { ANTHROPIC_BASE_URL: url, ANTHROPIC_AUTH_TOKEN: key } = process.env;
  try {
    const headers = { authorization: `Bearer ${key}` };
    const response = await fetch(`${url}/v1/messages`, { method: "POST", headers, body: JSON.stringify(body) });
    const text = await response.text();
    return response.ok ? parseStream(text) : { status: response.status, error: JSON.parse(text).error.message };
  } catch (error) {
    return { status: null, error: describeError(error) };
  }
}

/** Retries as Claude Code does, with shorter delays. */
export async function requestCompletion(body: object, emitLine: (line: object) => void): Promise<ModelResponse> {
  if (!process.env.ANTHROPIC_AUTH_TOKEN) return { status: null, error: "Not logged in · Please run /login" };
  for (let attempt = 1; ; attempt++) {
    const response = await sendRequest(body);
    if ("block" in response || response.status === 400 || attempt > MAX_RETRIES) return response;
    const delayMs = 25 * 2 ** attempt;
    const { status, error } = response;
    emitLine({ type: "system", subtype: "api_retry", attempt, retry_delay_ms: delayMs, error_status: status, error });
    await sleepMs(delayMs);
  }
}
