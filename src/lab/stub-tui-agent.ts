// The stub TUI's backend: transcript file, hooks and model client.
import { appendFileSync, existsSync, mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { GitmootError } from "../platform/errors.ts";
import { execProcess } from "../platform/exec.ts";
import { readText } from "../platform/files.ts";

type Entry = { type: "user" | "assistant"; text: string } | { type: "custom-title"; customTitle: string };

const getStatePath = (name: string): string => join(homedir(), ".stub-tui", name);

function appendLine(path: string, line: string): void {
  mkdirSync(dirname(path), { recursive: true });
  appendFileSync(path, `${line}\n`);
}

export function isTrusted(): boolean {
  return (readText(getStatePath("trusted")) ?? "").split("\n").includes(process.cwd());
}

export function trustCurrentDirectory(): void {
  appendLine(getStatePath("trusted"), process.cwd());
}

export class StubConversation {
  private readonly id: string;
  private readonly transcript: string;
  private readonly plugin: string | undefined;

  constructor(resume: string | undefined, plugin: string | undefined) {
    this.id = resume ?? crypto.randomUUID();
    this.transcript = getStatePath(`${this.id}.jsonl`);
    this.plugin = plugin;
    if (resume && !existsSync(this.transcript))
      throw new GitmootError(`No conversation found with session ID: ${resume}`);
  }

  appendEntry(entry: Entry): void {
    appendLine(this.transcript, JSON.stringify(entry));
  }

  listMessages(): { role: "user" | "assistant"; content: string }[] {
    const lines = (readText(this.transcript) ?? "").split("\n").filter(Boolean);
    const entries = lines.map((line) => JSON.parse(line) as Entry);
    return entries.flatMap((entry) => ("text" in entry ? { role: entry.type, content: entry.text } : []));
  }

  async runHook(event: string, fields: Record<string, string> = {}): Promise<void> {
    const manifest = this.plugin && readText(join(this.plugin, ".claude-plugin/plugin.json"));
    const command = manifest && JSON.parse(manifest).hooks[event]?.[0].hooks[0].command;
    const input = { hook_event_name: event, session_id: this.id, transcript_path: this.transcript, ...fields };
    if (command) await execProcess(["sh", "-c", command], { input: JSON.stringify(input) });
  }

  /** Sends the conversation to the gateway and returns the response text. */
  async requestCompletion(signal: AbortSignal): Promise<string> {
    const tools = [{ name: "Read" }];
    const body = JSON.stringify({ model: "stub", stream: true, tools, messages: this.listMessages() });
    const response = await fetch(`${process.env.ANTHROPIC_BASE_URL}/v1/messages`, { method: "POST", body, signal });
    const text = await response.text();
    if (!response.ok) return `API Error: ${response.status}`;
    return [...text.matchAll(/^data: (.*)$/gm)].map(([, event = ""]) => JSON.parse(event).delta?.text ?? "").join("");
  }
}
