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

interface Block {
  type: string;
  text?: string;
  input?: unknown;
  content?: Content;
}

interface Body {
  model: string;
  system?: Content;
  messages: { role: string; content: string | Block[] }[];
  tools?: { name: string; input_schema?: Schema }[];
  output_config?: { effort?: string; format?: { schema?: Schema } };
}

function parseEntries({ role, content }: Body["messages"][number]): Entry[] {
  const blocks: Block[] = typeof content === "string" ? [{ type: "text", text: content }] : content;
  return blocks.map((block) => {
    if (block.type === "tool_use") return { kind: "call", text: JSON.stringify(block.input) };
    if (block.type === "tool_result") return { kind: "result", text: getContentText(block.content) };
    return { kind: getEntryKind(role), text: block.text ?? "" };
  });
}

export const anthropicAdapter: ProtocolAdapter<Body> = {
  protocol: "anthropic",
  path: /\/messages$/,

  parse: (body) => ({
    model: body.model,
    effort: body.output_config?.effort,
    entries: [{ kind: "system", text: getContentText(body.system) }, ...body.messages.flatMap(parseEntries)],
    tools: (body.tools ?? []).map((tool) => ({ name: tool.name, parameters: listPropertyNames(tool.input_schema) })),
    format: listPropertyNames(body.output_config?.format?.schema),
  }),

  stream(modelMessage, model, usage) {
    const [block, delta, reason] =
      "text" in modelMessage
        ? [{ type: "text", text: "" }, { type: "text_delta", text: modelMessage.text }, "end_turn"]
        : [
            { type: "tool_use", id: `toolu_${generateRandomHex(20)}`, name: modelMessage.tool.name, input: {} },
            { type: "input_json_delta", partial_json: JSON.stringify(modelMessage.input) },
            "tool_use",
          ];
    const message = { id: `msg_${generateRandomHex(20)}`, type: "message", role: "assistant", model, content: [] };
    return [
      { type: "message_start", message: { ...message, usage: { input_tokens: usage.input, output_tokens: 0 } } },
      { type: "content_block_start", index: 0, content_block: block },
      { type: "content_block_delta", index: 0, delta },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: reason }, usage: { output_tokens: usage.output } },
      { type: "message_stop" },
    ];
  },
};
