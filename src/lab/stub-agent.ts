// Implements headless Claude Code's protocol for machines with no agent CLI. The conformance suite tests both.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { parseArgs } from "node:util";
import { getOwnProcessId } from "../platform/identity.ts";
import { getClaudeDirectory } from "../runtimes/claude/policy.ts";
import { globNewestFirst, readObject } from "../runtimes/state.ts";
import { LAB_MODEL } from "./clis.ts";
import { writeFile } from "./environment.ts";
import { requestCompletion } from "./stub-agent-model.ts";
import { isToolCallAllowed, type Permissions, runTool, TOOL_PARAMETERS } from "./stub-agent-tools.ts";

interface Conversation {
  messages: { role: string; content: unknown }[];
  inputTokens: number;
  outputTokens: number;
}

const [STRING_OPTION, BOOLEAN_OPTION] = [{ type: "string" }, { type: "boolean" }] as const;
const OPTIONS = {
  print: { ...BOOLEAN_OPTION, short: "p" },
  version: BOOLEAN_OPTION,
  verbose: BOOLEAN_OPTION,
  restricted: BOOLEAN_OPTION,
  "strict-mcp-config": BOOLEAN_OPTION,
  resume: STRING_OPTION,
  model: STRING_OPTION,
  effort: STRING_OPTION,
  tools: STRING_OPTION,
  settings: STRING_OPTION,
  scope: STRING_OPTION,
  "output-format": STRING_OPTION,
  "permission-mode": STRING_OPTION,
  "append-system-prompt-file": STRING_OPTION,
  "add-dir": { ...STRING_OPTION, multiple: true },
} as const;
const DOLLARS_PER_TOKEN = { input: 4e-6, output: 20e-6 };

const parseFlags = (
  args: string[],
): ReturnType<typeof parseArgs<{ options: typeof OPTIONS; allowPositionals: true }>> =>
  parseArgs({ args, options: OPTIONS, allowPositionals: true });
type Flags = ReturnType<typeof parseFlags>["values"];

function reportFailure(message: string): number {
  console.error(message);
  return 1;
}

function getPermissions(flags: Flags): Permissions {
  const settings = flags.settings ? readObject<{ permissions: { allow: string[] } }>(flags.settings) : undefined;
  return {
    bypass: flags["permission-mode"] === "bypassPermissions",
    tools: Object.keys(TOOL_PARAMETERS).filter((tool) => flags.tools?.split(",").includes(tool) ?? true),
    readableDirectories: [process.cwd(), ...(flags["add-dir"] ?? [])],
    allow: settings?.permissions.allow ?? [],
  };
}

/** Calls the model and runs its tool calls until it returns text. Returns the fields of the result line. */
async function runAgentLoop(
  conversation: Conversation,
  flags: Flags,
  emitLine: (line: object) => void,
): Promise<{ is_error: boolean; [field: string]: unknown }> {
  const { messages } = conversation;
  const permissions = getPermissions(flags);
  const tools = permissions.tools.map((name) => ({
    name,
    input_schema: { properties: Object.fromEntries(TOOL_PARAMETERS[name]?.map((key) => [key, {}]) ?? []) },
  }));
  const model = flags.model ?? process.env.ANTHROPIC_MODEL ?? LAB_MODEL;
  const denials: object[] = [];
  const addMessage = (role: string, block: object): void => {
    messages.push({ role, content: [block] });
    emitLine({ type: role, message: messages.at(-1) });
  };
  for (;;) {
    const response = await requestCompletion(
      { model, messages, tools, output_config: { effort: flags.effort } },
      emitLine,
    );
    if ("error" in response)
      return { is_error: true, api_error_status: response.status, result: `API Error: ${response.error}` };
    const { block } = response;
    conversation.inputTokens += response.input;
    conversation.outputTokens += response.output;
    addMessage("assistant", block);
    if (block.type === "text") return { is_error: false, result: block.text, permission_denials: denials };
    let content = `No such tool available: ${block.name}.`;
    if (permissions.tools.includes(block.name)) {
      const allowed = isToolCallAllowed(block.name, block.input, permissions);
      if (!allowed) denials.push({ tool_name: block.name, tool_input: block.input });
      content = allowed ? await runTool(block.name, block.input) : `Permission to use ${block.name} has been denied.`;
    }
    addMessage("user", { type: "tool_result", tool_use_id: block.id, content });
  }
}

async function runTurn(flags: Flags): Promise<number> {
  const configDirectory = getClaudeDirectory(process.env);
  const id = flags.resume ?? crypto.randomUUID();
  const [transcriptPath] = flags.resume ? globNewestFirst(join(configDirectory, "projects"), `*/${id}.jsonl`) : [];
  if (flags.resume && !transcriptPath) return reportFailure(`No conversation found with session ID: ${id}`);
  const conversation = (transcriptPath && readObject<Conversation>(transcriptPath)) || {
    messages: [],
    inputTokens: 0,
    outputTokens: 0,
  };
  const processRecord = { pid: process.pid, sessionId: id, procStart: getOwnProcessId().split("/")[1] };
  const processRecordPath = writeFile(
    join(configDirectory, "sessions", `${process.pid}.json`),
    JSON.stringify(processRecord),
  );
  const emitLine = (line: object): void => console.log(JSON.stringify({ ...line, session_id: id }));

  emitLine({ type: "system", subtype: "init" });
  conversation.messages.push({ role: "user", content: await text(process.stdin) });
  const result = await runAgentLoop(conversation, flags, emitLine);
  const project = process.cwd().replace(/[^a-zA-Z0-9]/g, "-");
  writeFile(transcriptPath ?? join(configDirectory, "projects", project, `${id}.jsonl`), JSON.stringify(conversation));
  const { inputTokens, outputTokens } = conversation;
  const costUSD = inputTokens * DOLLARS_PER_TOKEN.input + outputTokens * DOLLARS_PER_TOKEN.output;
  const usage = { inputTokens, outputTokens, cacheReadInputTokens: 0, cacheCreationInputTokens: 0, costUSD };
  emitLine({ type: "result", subtype: "success", ...result, modelUsage: { stub: usage } });
  rmSync(processRecordPath);
  return result.is_error ? 1 : 0;
}

/** `plugin marketplace add DIR` and `plugin install NAME@MARKET`, which finds the plugin through that marketplace. */
function runPluginCommand([verb, ...rest]: string[]): number {
  const path = join(getClaudeDirectory(process.env), "plugins/stub.json");
  const installedPaths = readObject<Record<string, string>>(path) ?? {};
  const target = rest.at(-1) ?? "";
  const [name, marketplace = ""] = target.split("@");
  const root = verb === "marketplace" ? target : (installedPaths[marketplace] ?? "");
  const listing = readObject<{ name: string; plugins: { name: string; source: string }[] }>(
    join(root, ".claude-plugin/marketplace.json"),
  );
  if (!listing) return reportFailure(`No marketplace found for ${target}`);
  const source = listing.plugins.find((entry) => entry.name === name)?.source;
  if (verb === "marketplace") installedPaths[listing.name] = root;
  else if (source && readObject(join(root, source, ".claude-plugin/plugin.json")))
    installedPaths[target] = join(root, source);
  else return reportFailure(`Plugin "${name}" not found in marketplace "${marketplace}"`);
  writeFile(path, JSON.stringify(installedPaths));
  return 0;
}

/** Returns the exit code. */
export async function runStubAgent(argv: string[]): Promise<number> {
  const { values: flags, positionals } = parseFlags(argv);
  if (positionals[0] === "plugin") return runPluginCommand(positionals.slice(1));
  if (flags.print) return runTurn(flags);
  if (!flags.version) return reportFailure("the agent stub runs only with -p");
  console.log("0.0.0 (gitmoot's agent stub)");
  return 0;
}
