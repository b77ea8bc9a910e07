// The scripted model: computes the next message from a conversation and the script rules.
import { quoteShellWord } from "../../platform/exec.ts";
import { buildSampleResult } from "../sample-result.ts";
import type { Conversation, Entry, ModelMessage, Tool } from "./adapter.ts";
import { buildResultAction, type ModelAction, type ScriptRule } from "./script.ts";

export function getCurrentTurn({ entries }: Conversation): Entry[] {
  return entries.slice(entries.findLastIndex((entry) => entry.kind === "answer") + 1);
}

export function listEntryTexts(entries: Entry[], kind: Entry["kind"]): string[] {
  return entries.filter((entry) => entry.kind === kind).map((entry) => entry.text);
}

export function isAuxiliaryRequest({ tools, format }: Conversation): boolean {
  return tools.length === 0 || format.includes("title");
}

function getDefaultAction(turn: Entry[], model: string): ModelAction {
  const notice = `This reply comes from the lab's model gateway, in place of ${model}. No real model was asked.`;
  const prompt = listEntryTexts(turn, "user").join("\n\n");
  if (!prompt.includes("gitmoot_result")) return { say: notice };
  const { result, artifacts } = buildSampleResult(prompt, notice);
  const write = artifacts[listEntryTexts(turn, "result").length];
  return write ? { write, content: `${notice}\n` } : buildResultAction(result);
}

/** Returns the next action from `rules`. Removes a `once` rule from `rules` at its last action. */
export function takeNextAction(conversation: Conversation, rules: ScriptRule[]): ModelAction {
  if (isAuxiliaryRequest(conversation))
    return { say: conversation.format.length ? '{"title":"Lab session"}' : "Lab session" };
  const turn = getCurrentTurn(conversation);
  for (const rule of rules.toReversed()) {
    const promptIndex = turn.findLastIndex((entry) => entry.kind === "user" && entry.text.includes(rule.when));
    if (promptIndex < 0) continue;
    const actionIndex = listEntryTexts(turn.slice(promptIndex), "result").length;
    if (rule.once && actionIndex >= rule.steps.length - 1) rules.splice(rules.indexOf(rule), 1);
    const action = rule.steps[actionIndex];
    if (action) return action;
    break;
  }
  return getDefaultAction(turn, conversation.model);
}

/** Returns a placeholder if `name` is not in `tools`, so that tests can check that the CLI rejects the call. */
function findTool(tools: Tool[], name: string): Tool {
  return tools.find((tool) => tool.name.toLowerCase() === name.toLowerCase()) ?? { name, parameters: [] };
}

function buildFileCall(tool: Tool, path: string, rest: object): ModelMessage {
  const key = tool.parameters?.find((name) => /^(file_?)?path$/i.test(name)) ?? "file_path";
  return { tool, input: { [key]: path, ...rest } };
}

function buildShellCall(tools: Tool[], command: string): ModelMessage {
  const script = tools.find((tool) => tool.name === "exec" && !tool.parameters);
  if (script) return { tool: script, input: `text(await tools.exec_command(${JSON.stringify({ cmd: command })}))` };
  const direct = tools.find((tool) => tool.name === "exec_command");
  if (direct) return { tool: direct, input: { cmd: command } };
  const tool = findTool(tools, "Bash");
  return {
    tool,
    input: { command, ...(tool.parameters?.includes("description") && { description: "Run a command" }) },
  };
}

export function buildModelMessage(action: Exclude<ModelAction, { error: number }>, tools: Tool[]): ModelMessage {
  if ("say" in action) return { text: action.say };
  if ("run" in action) return buildShellCall(tools, action.run);
  if ("tool" in action) return { tool: findTool(tools, action.tool), input: action.input };
  // codex reads and writes files through its shell.
  const shellOnly = tools.some((tool) => tool.name === "exec" || tool.name === "exec_command");
  if ("read" in action) {
    return shellOnly
      ? buildShellCall(tools, `cat ${quoteShellWord(action.read)}`)
      : buildFileCall(findTool(tools, "Read"), action.read, {});
  }
  return shellOnly
    ? buildShellCall(tools, `printf %s ${quoteShellWord(action.content)} > ${quoteShellWord(action.write)}`)
    : buildFileCall(findTool(tools, "Write"), action.write, { content: action.content });
}
