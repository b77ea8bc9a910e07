import { generateRandomHex } from "../../platform/ids.ts";
import {
  type Content,
  type Entry,
  getContentText,
  getEntryKind,
  listPropertyNames,
  type ModelMessage,
  type ProtocolAdapter,
  type Schema,
  type Tool,
} from "./adapter.ts";

interface ToolDefinition {
  type: string;
  name?: string;
  parameters?: Schema;
  /** The members of a namespace. */
  tools?: ToolDefinition[];
}

interface Item {
  type?: string;
  role?: string;
  content?: Content;
  output?: Content;
  arguments?: string;
  input?: string;
  tools?: ToolDefinition[];
}

interface Body {
  model: string;
  instructions?: string;
  input: Item[];
  tools?: ToolDefinition[];
  reasoning?: { effort?: string };
  text?: { format?: { schema?: Schema } };
}

function parseEntry(item: Item): Entry {
  if (item.type?.endsWith("_call_output")) return { kind: "result", text: getContentText(item.output) };
  if (item.type?.endsWith("_call")) return { kind: "call", text: item.arguments ?? item.input ?? "" };
  return { kind: getEntryKind(item.role), text: getContentText(item.content) };
}

function parseTools(definition: ToolDefinition): Tool[] {
  if (definition.tools) return definition.tools.flatMap(parseTools);
  const parameters = definition.type === "custom" ? undefined : listPropertyNames(definition.parameters);
  return [{ name: definition.name ?? definition.type, parameters }];
}

function buildOutputItem(message: ModelMessage): object {
  const id = generateRandomHex(20);
  if ("text" in message) {
    const content = [{ type: "output_text", text: message.text, annotations: [] }];
    return { type: "message", id: `msg_${id}`, role: "assistant", status: "completed", content };
  }
  const call = { call_id: `call_${id}`, name: message.tool.name };
  return message.tool.parameters
    ? { type: "function_call", ...call, arguments: JSON.stringify(message.input) }
    : { type: "custom_tool_call", ...call, input: message.input };
}

export const responsesAdapter: ProtocolAdapter<Body> = {
  protocol: "responses",
  path: /\/responses$/,

  parse: (body) => ({
    model: body.model,
    effort: body.reasoning?.effort,
    entries: [{ kind: "system", text: body.instructions ?? "" }, ...body.input.map(parseEntry)],
    // For its newer models, codex lists the tools in an input item.
    tools: [body, ...body.input].flatMap((holder) => holder.tools ?? []).flatMap(parseTools),
    format: listPropertyNames(body.text?.format?.schema),
  }),

  stream(message, model, { input, output }) {
    const item = buildOutputItem(message);
    const response = { id: `resp_${generateRandomHex(20)}`, object: "response", model };
    const usage = { input_tokens: input, output_tokens: output, total_tokens: input + output };
    return [
      { type: "response.created", response },
      { type: "response.output_item.done", output_index: 0, item },
      { type: "response.completed", response: { ...response, status: "completed", output: [item], usage } },
    ];
  },
};
