// Writes docs/commands.md from the command definitions.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type CommandNode, loadCommandNodes } from "../src/cmd/command-tree.ts";
import type { ArgSpec } from "../src/cmd/define.ts";
import { rootCommand } from "../src/cmd/root.ts";

export const REFERENCE_PATH = join(import.meta.dirname, "../docs/commands.md");

const INTRO = `# Commands

Generated from the commands by \`npm run docs\`. \`gitmoot COMMAND --help\` says the same.

- Every command takes \`--home DIR\` (or \`GITMOOT_HOME\`), in any position: state then lives in \`DIR/.gitmoot\`.
- The exit code is 0 for success, 1 for a failed operation and 2 for bad usage. Results go to stdout, and errors to stderr with the next step. \`GITMOOT_DEBUG=1\` adds the stack.
- Piped, a list is tab-separated and has no header. On a terminal it is aligned, coloured and headed, and shows times.
- Durations are written \`30s\`, \`20m\` or \`1h30m\`. Repo and agent names ignore case. Put text that starts with a dash after \`--\`. An empty value is refused.
- A command that only reads ends when its pipe is closed; any other finishes first. Output that cannot be written, as on a full disk, is exit code 1.`;

function formatArgumentSyntax(name: string, arg: ArgSpec): string {
  if (arg.type === "positional") return `${name.toUpperCase()}${arg.multiple ? "…" : ""}`;
  const aliases = "alias" in arg && arg.alias ? [arg.alias].flat() : [];
  const names = [name, ...aliases]
    .map((spelling) => (spelling.length > 1 ? `--${spelling}` : `-${spelling}`))
    .join(", ");
  if (arg.type === "boolean") return names;
  return `${names} ${arg.type === "enum" ? arg.options?.join("|") : (arg.valueHint ?? name).toUpperCase()}`;
}

function renderSection({ path, command }: CommandNode): string {
  const heading = `${"#".repeat(Math.min(path.length + 1, 3))} ${path.join(" ")}\n\n${command.meta.description}.`;
  const rows = Object.entries(command.args ?? {}).map(([name, arg]) => {
    const optional = arg.type === "positional" && arg.required === false;
    const notes = [optional && "optional", arg.type !== "positional" && arg.required && "required"].filter(Boolean);
    const cells = [
      `\`${formatArgumentSyntax(name, arg)}\``,
      `${arg.description}${notes.length > 0 ? ` (${notes})` : ""}`,
    ];
    return `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  });
  const table = rows.length > 0 && `| Argument | Meaning |\n|---|---|\n${rows.join("\n")}`;
  const examples = command.examples?.length && `\`\`\`sh\n${command.examples.join("\n")}\n\`\`\``;
  return [heading, examples, table].filter(Boolean).join("\n\n");
}

export async function renderCommandReference(): Promise<string> {
  return `${[INTRO, ...(await loadCommandNodes(rootCommand)).slice(1).map(renderSection)].join("\n\n")}\n`;
}

if (import.meta.main) writeFileSync(REFERENCE_PATH, await renderCommandReference());
