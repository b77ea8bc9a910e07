// The stub's tools, restricted by the same permission settings as Claude Code's.
import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { describeError } from "../platform/errors.ts";
import { execProcess } from "../platform/exec.ts";
import { isWithinDirectory, resolveRealPaths } from "../sandbox/paths.ts";
import { writeFile } from "./environment.ts";

export interface Permissions {
  bypass: boolean;
  tools: string[];
  /** The directories that the Read tool may access. */
  readableDirectories: string[];
  allow: string[];
}

export type ToolInput = Partial<Record<"command" | "file_path" | "content", string>>;

export const TOOL_PARAMETERS: Record<string, (keyof ToolInput)[]> = {
  Bash: ["command"],
  Read: ["file_path"],
  Write: ["file_path", "content"],
};

const READ_ONLY_COMMAND = /^(?:pwd|git (?:log|show|diff|status)(?: (?:--oneline|--stat|-\d+|\w[\w./~^]*))*)$/;

export function isToolCallAllowed(
  tool: string,
  { command = "", file_path = "" }: ToolInput,
  permissions: Permissions,
): boolean {
  if (permissions.bypass) return true;
  if (tool === "Bash") return permissions.allow.includes("Bash") || READ_ONLY_COMMAND.test(command);
  const editable = permissions.allow.flatMap(
    (rule) => /^Edit\(\/(.*)\/\*\*\)$/.exec(rule)?.[1]?.replace(/\\(.)/g, "$1") ?? [],
  );
  const [directory = dirname(resolve(file_path))] = resolveRealPaths([dirname(resolve(file_path))]);
  return (tool === "Read" ? permissions.readableDirectories : editable).some((allowed) =>
    isWithinDirectory(directory, allowed),
  );
}

export async function runTool(
  tool: string,
  { command = "", file_path = "", content = "" }: ToolInput,
): Promise<string> {
  try {
    if (tool === "Read") return readFileSync(file_path, "utf8");
    if (tool === "Write") return `Wrote ${writeFile(file_path, content)}`;
    const prefix = process.env.CLAUDE_CODE_SHELL_PREFIX;
    const { stdout, stderr } = await execProcess(prefix ? [prefix, command] : ["sh", "-c", command]);
    return `${stdout}${stderr}`.trimEnd();
  } catch (error) {
    return describeError(error);
  }
}
