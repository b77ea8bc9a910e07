import { createUsageError } from "../platform/errors.ts";
import { quoteShellWord } from "../platform/exec.ts";
import { type CommandNode, loadCommandNodes } from "./command-tree.ts";
import { type ArgSpecs, type Command, defineCommand } from "./define.ts";
import { printLines } from "./output.ts";

function listFlags({
  command,
}: CommandNode): { name: string; description: string; takesValue: boolean; options: string[] }[] {
  const args: ArgSpecs = { ...command.args, home: { type: "string", description: "Where state lives" } };
  return Object.entries(args)
    .filter(([, { type }]) => type !== "positional")
    .map(([name, arg]) => ({
      name,
      description: arg.description,
      takesValue: arg.type !== "boolean",
      options: (arg.type === "enum" && arg.options) || [],
    }));
}

const getCommandName = ({ path }: CommandNode): string => path.at(-1) ?? "";
const getFullCommandName = ({ path }: CommandNode): string => ["gitmoot", ...path].join(" ");

function renderBashScript(nodes: CommandNode[]): string {
  const cases = nodes.flatMap((node) => {
    const flags = listFlags(node);
    const values = flags
      .filter(({ takesValue }) => takesValue)
      .map(({ name, options }) => [`"${getFullCommandName(node)}:--${name}"`, options] as const);
    const words = [...node.children.map(getCommandName), ...flags.map(({ name }) => `--${name}`), "--help"];
    return [...values, [`"${getFullCommandName(node)}:"*`, words] as const].map(
      ([pattern, list]) => `    ${pattern}) choices="${list.join(" ")}" ;;`,
    );
  });
  return `_gitmoot() {
  local at=gitmoot i choices
  for ((i = 1; i < COMP_CWORD; i++)); do
    case "$at \${COMP_WORDS[i]}" in
      ${nodes.map((node) => `"${getFullCommandName(node)}"`).join("|")}) at="$at \${COMP_WORDS[i]}" ;;
    esac
  done
  case "$at:\${COMP_WORDS[COMP_CWORD-1]}" in
${cases.join("\n")}
  esac
  COMPREPLY=($(compgen -W "$choices" -- "\${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _gitmoot gitmoot`;
}

function renderZshScript(nodes: CommandNode[]): string {
  return `(( $+functions[compdef] )) || { autoload -U compinit && compinit; }\nautoload -U bashcompinit && bashcompinit\n${renderBashScript(nodes)}`;
}

function renderFishScript(nodes: CommandNode[]): string {
  const completeCommands = nodes.flatMap((node) => {
    const commandPrefix = `complete -c gitmoot -n "__gitmoot_at '${getFullCommandName(node)}'"`;
    return [
      ...node.children.map(
        (child) =>
          `${commandPrefix} -f -a ${getCommandName(child)} -d ${quoteShellWord(child.command.meta.description)}`,
      ),
      ...listFlags(node).map(({ name, description, takesValue, options }) => {
        const value = options.length > 0 ? ` -x -a '${options.join(" ")}'` : takesValue ? " -r" : "";
        return `${commandPrefix} -l ${name}${value} -d ${quoteShellWord(description)}`;
      }),
    ];
  });
  return `function __gitmoot_at
  set -l at gitmoot
  for word in (commandline -opc)[2..-1]
    contains -- "$at $word" ${nodes.map((node) => `'${getFullCommandName(node)}'`).join(" ")}; and set at "$at $word"
  end
  test "$at" = "$argv[1]"
end
${completeCommands.join("\n")}`;
}

const RENDERERS_BY_SHELL = new Map(
  Object.entries({ bash: renderBashScript, zsh: renderZshScript, fish: renderFishScript }),
);

export function createCompletionCommand(root: Command): Command {
  return defineCommand({
    description: "Print a completion script for bash, zsh or fish",
    examples: [
      'eval "$(gitmoot completion bash)"',
      'eval "$(gitmoot completion zsh)"',
      "gitmoot completion fish | source",
    ],
    args: { shell: { type: "positional", description: "bash, zsh or fish" } },
    async run({ shell }) {
      const renderScript = RENDERERS_BY_SHELL.get(shell.toLowerCase());
      if (!renderScript) throw createUsageError(`there are no completions for "${shell}"`, "use bash, zsh or fish");
      printLines(renderScript(await loadCommandNodes(root)));
    },
  });
}
