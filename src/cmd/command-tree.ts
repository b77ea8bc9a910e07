import type { Command } from "./define.ts";

export interface CommandNode {
  /** The subcommand names after `gitmoot`. */
  path: string[];
  command: Command;
  children: CommandNode[];
}

/** Loads `command` and all of its descendants that are not hidden, in pre-order. */
export async function loadCommandNodes(command: Command, path: string[] = []): Promise<CommandNode[]> {
  const node: CommandNode = { path, command, children: [] };
  const nodes = [node];
  for (const [name, load] of Object.entries(command.subCommands ?? {})) {
    const child = await load();
    if (child.meta.hidden) continue;
    const subtreeNodes = await loadCommandNodes(child, [...path, name]);
    node.children.push(...subtreeNodes.slice(0, 1));
    nodes.push(...subtreeNodes);
  }
  return nodes;
}
