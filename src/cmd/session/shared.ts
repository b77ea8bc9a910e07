import { exitWhenOutputCloses, writeOutput } from "../../platform/stdout.ts";

export const sessionIdArg = {
  type: "positional",
  description: "A session's id, the start of one, or its slug",
} as const;

/** Writes `chunks` to stdout, and exits if its reader closes it. */
export async function streamToStdout(chunks: Iterable<string> | AsyncIterable<string>): Promise<void> {
  exitWhenOutputCloses();
  for await (const chunk of chunks) writeOutput(chunk);
}
