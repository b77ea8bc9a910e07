import { generateRandomHex } from "../../platform/ids.ts";
import {
  type Content,
  type Entry,
  getContentText,
  getEntryKind,
  listPropertyNames,
  type ProtocolAdapter,
  type Schema,
} from "./adapter.ts";

interface Body {
  model: string;
  messages: { role: string; content: Content; tool_calls?: { function: { arguments: string } }[] }[];
  tools?: { function: { name: string; parameters?: Schema } }[];
  reasoning_effort?: string;
  thinking?: { effort?: string };
  response_format?: { json_schema?: { schema?: Schema } };
}

function parseEntries({ role, content, tool_calls: calls }: Body["messages"][number]): Entry[] {
  if (calls?.length) return calls.map((call) => ({ kind: "call", text: call.function.arguments }));
  return [{ kind: getEntryKind(role), text: getContentText(content) }];
}

export const chatAdapter: ProtocolAdapter<Body> = {
  protocol: "chat",
  path: /\/chat\/completions$/,

  parse: (body) => ({
    model: body.model,
    effort: body.reasoning_effort ?? body.thinking?.effort,
    entries: body.messages.flatMap(parseEntries),
    tools: (body.tools ?? []).map(({ function: tool }) => ({
      name: tool.name,
      parameters: listPropertyNames(tool.parameters),
    })),
    format: listPropertyNames(body.response_format?.json_schema?.schema),
  }),

  stream(message, model, { input, output }) {
    const chunk = { id: `chatcmpl-${generateRandomHex(20)}`, object: "chat.completion.chunk", created: 0, model };
    const call = { index: 0, id: `call_${generateRandomHex(20)}`, type: "function" };
    const [delta, reason] =
      "text" in message
        ? [{ content: message.text }, "stop"]
        : [
            {
              tool_calls: [
                { ...call, function: { name: message.tool.name, arguments: JSON.stringify(message.input) } },
              ],
            },
            "tool_calls",
          ];
    const usage = { prompt_tokens: input, completion_tokens: output, total_tokens: input + output };
    return [
      { ...chunk, choices: [{ index: 0, delta: { role: "assistant", ...delta }, finish_reason: null }] },
      { ...chunk, choices: [{ index: 0, delta: {}, finish_reason: reason }], usage },
      "[DONE]",
    ];
  },
};
