import type { ArgDef, CommandDef } from "citty";
import type { Home } from "../platform/home.ts";

/** citty's `ArgDef`, plus `multiple`: a repeatable flag, or a variadic last positional. */
export type ArgSpec = ArgDef & { description: string; multiple?: boolean };
export type ArgSpecs = Record<string, ArgSpec>;

type ScalarArgValue<A> = A extends { type: "enum"; options: readonly (infer Option)[] } ? Option : string;
type ArgValue<A> = A extends { type: "boolean" }
  ? boolean
  : A extends { multiple: true }
    ? ScalarArgValue<A>[]
    : A extends { required: false }
      ? ScalarArgValue<A> | undefined
      : A extends { required: true } | { default: string } | { type: "positional" }
        ? ScalarArgValue<A>
        : ScalarArgValue<A> | undefined;

export type ParsedArgs<A extends ArgSpecs> = { -readonly [Name in keyof A]: ArgValue<A[Name]> };

export interface Command extends Pick<CommandDef, "meta" | "args" | "subCommands"> {
  meta: { description: string; hidden?: boolean };
  args?: ArgSpecs;
  examples?: string[];
  subCommands?: Record<string, () => Promise<Command>>;
  /** May return an exit code. The process exits when this returns. */
  action?(args: never, home: Home): unknown;
}

/** Returns a citty `CommandDef` with typed, strictly parsed arguments. `cli.ts` binds it to an invocation. */
export function defineCommand<const A extends ArgSpecs>(definition: {
  description: string;
  /** Complete command lines, shown in help. */
  examples: string[];
  /** Omits the command from help, completions and docs/commands.md. */
  hidden?: boolean;
  args: A;
  run(args: ParsedArgs<A>, home: Home): unknown;
}): Command {
  const { description, hidden, examples, args, run } = definition;
  return { meta: { description, hidden }, examples, args, action: run };
}

export function defineCommandGroup(
  description: string,
  subcommands: Record<string, Command | (() => Promise<Command>)>,
): Command {
  const loaderEntries = Object.entries(subcommands).map(([name, subcommand]) => [
    name,
    typeof subcommand === "function" ? subcommand : async () => subcommand,
  ]);
  return { meta: { description }, subCommands: Object.fromEntries(loaderEntries) };
}

export const jsonFlag = { type: "boolean", description: "Print JSON" } as const;
