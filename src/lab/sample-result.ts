// The default result of a scripted agent. Like a model's, it is derived from the prompt alone.
import { join } from "node:path";
import { describeType } from "../features/workflows/values.ts";
import { computeShortHash } from "../platform/ids.ts";
import type { AgentResult } from "./shell-agent.ts";

const SAMPLES = { int: 1, bool: true, string: "sample", string_list: ["sample"], object: {} } as const;

/**
 * Returns the list items of the section `title` that the workflow engine adds to a step's prompt. Only the text between
 * the `Job:` header and the instructions is searched, because a template or instructions may have the same heading.
 */
function listSectionItems(prompt: string, title: string): string[] {
  const headerIndex = prompt.lastIndexOf("\nJob: run-");
  if (headerIndex < 0) return [];
  const [context = ""] = prompt.slice(headerIndex).split("\n## Instructions\n");
  const section = context.split("\n## ").find((text) => text.startsWith(`${title}\n`)) ?? "";
  return section.split("\n").flatMap((line) => (line.startsWith("- ") ? line.slice(2) : []));
}

function getSampleValue(description: string): unknown {
  const choice = /^one of ("(?:[^"\\]|\\.)*")/.exec(description)?.[1];
  if (choice) return JSON.parse(choice);
  const types = Object.keys(SAMPLES) as (keyof typeof SAMPLES)[];
  return SAMPLES[types.find((type) => description.startsWith(describeType({ type }))) ?? "string"];
}

/** Returns the path of a new file for an implement job to write, or undefined if `prompt` is for another action. */
function findImplementationPath(prompt: string): string | undefined {
  const header = prompt.slice(Math.max(0, prompt.indexOf("## This gitmoot job\n"))).split("\n\n")[1] ?? "";
  const fields = Object.fromEntries([...header.matchAll(/^(.+?): (.*)/gm)].map(([, name, value]) => [name, value]));
  if (fields.Action !== "implement") return undefined;
  return join(fields["Working folder"] ?? "", `lab-note-${computeShortHash(fields.Job ?? "", 8)}.md`);
}

/**
 * Returns a result with a sample value for each output that `prompt` declares, and the paths to write before it: the
 * declared artifacts, or the change of an implement job.
 */
export function buildSampleResult(prompt: string, summary: string): { result: AgentResult; artifacts: string[] } {
  const implementationPath = findImplementationPath(prompt);
  if (implementationPath) return { result: { decision: "implemented", summary }, artifacts: [implementationPath] };
  const outputs = listSectionItems(prompt, "Outputs").flatMap((item) => {
    const [, name, description = ""] = /^`(.+?)`: (.*)/.exec(item) ?? [];
    return name ? [[name, getSampleValue(description)]] : [];
  });
  return {
    result: { decision: "approved", summary, ...(outputs.length > 0 && { outputs: Object.fromEntries(outputs) }) },
    artifacts: listSectionItems(prompt, "Artifacts"),
  };
}
