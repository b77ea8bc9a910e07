import { GitmootError } from "../platform/errors.ts";
import { readTail } from "../platform/files.ts";
import { stripControlCharacters } from "../platform/text.ts";
import { expandHome } from "../platform/user-home.ts";
import { createRuntimeFailure } from "./failures.ts";
import type { Runtime } from "./runtime.ts";
import { readFailureOutput } from "./shell.ts";

/** A runtime from `[runtimes.<name>]`: any program that reads a prompt on stdin and prints a result. */
export function createCustomRuntime(name: string, [program = "", ...args]: string[], writable: string[] = []): Runtime {
  return {
    name,
    program,
    installHint: `install it, or correct runtimes.${name}.command in config.toml`,
    canResume: false,
    sandbox: {
      mode: "required",
      declareNeeds: ({ env }) => ({ stateDirectories: writable.map((path) => expandHome(path, env)), network: true }),
    },

    buildInvocation(turn) {
      const values: Record<string, string | undefined> = { model: turn.model, effort: turn.effort };
      const resolvePlaceholder = (_: string, key: string): string => {
        if (values[key]) return values[key];
        throw new GitmootError(
          `runtimes.${name}.command uses {${key}}, but this job has none`,
          `give the agent --${key}`,
        );
      };
      const expandedArgs = args.map((arg) => arg.replace(/\{(model|effort)\}/g, resolvePlaceholder));
      return {
        argv: [program, ...expandedArgs],
        env: { GITMOOT_MODEL: turn.model, GITMOOT_EFFORT: turn.effort, GITMOOT_POLICY: turn.policy },
      };
    },

    buildReport({ stdout, stderr, exitCode }) {
      if (exitCode === 0) return { message: { file: stdout } };
      const message = `exit status ${exitCode}: ${readTail(stderr, 1500)}`;
      // Only stderr is classified: stdout holds the agent's own text, which may mention a login or a rate limit.
      const failure = createRuntimeFailure(name, { message }, `log in to ${program}`);
      if (failure.kind === "other")
        failure.message = `${name} failed: exit status ${exitCode}: ${stripControlCharacters(readFailureOutput({ stdout, stderr }))}`;
      return { message: { file: stdout }, failure };
    },
  };
}
