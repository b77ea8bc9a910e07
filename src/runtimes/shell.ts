import { GitmootError } from "../platform/errors.ts";
import { type OutputPaths, readOutputTail } from "../platform/recording/output-order.ts";
import type { Runtime } from "./runtime.ts";

/** Linux refuses one argument of more than 128 KiB. */
const MAX_ARGUMENT_BYTES = 100_000;

/** Returns the end of a failed command's output, without a result that it printed before it failed. */
export function readFailureOutput(paths: OutputPaths): string {
  return readOutputTail(paths, 2000)
    .replace(/^\{\s*"gitmoot_result".*\n?/gm, "")
    .trim();
}

export const shellRuntime: Runtime = {
  name: "shell",
  program: "sh",
  installHint: "install a POSIX shell",
  canResume: false,
  sandbox: { mode: "none" },

  buildInvocation({ conversation, prompt, promptFile }) {
    if (!conversation)
      throw new GitmootError("this shell agent has no command", "subscribe it again with --session CMD");
    const fitsInArgument = Buffer.byteLength(prompt) <= MAX_ARGUMENT_BYTES && !prompt.includes("\0");
    const argument = fitsInArgument ? prompt : `Read the prompt in ${promptFile}`;
    return { argv: ["sh", "-c", "--", conversation, "gitmoot", ...(prompt ? [argument] : [])] };
  },

  buildReport({ stdout, stderr, exitCode }) {
    if (exitCode === 0) return { message: { file: stdout } };
    const tail = readFailureOutput({ stdout, stderr });
    const message = `the command exited with status ${exitCode}${tail && `: ${tail}`}`;
    return { message: { file: stdout }, failure: { kind: "other", message } };
  },
};
