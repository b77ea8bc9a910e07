// Reads an attempt's output and renders it for display.

import { existsSync } from "node:fs";
import { readRange } from "../../platform/files.ts";
import { createLineSplitter } from "../../platform/lines.ts";
import { listOutputSegments, type OutputPaths } from "../../platform/recording/output-order.ts";
import { getRuntime } from "../../runtimes/registry.ts";
import type { Attempt, Context } from "../context.ts";
import { REPAIR_POLICY } from "../graph/retry-policy.ts";
import { getAttemptDirectory, getProcessFiles } from "./paths.ts";

const PROCESSES = ["setup", ...Array(REPAIR_POLICY.maxRetries + 1).keys()] as const;
const CHUNK_BYTES = 256 << 10;

/** The output files of one process. */
export interface OutputFile extends OutputPaths {
  /** Renders one line of stdout for display; undefined hides the line. If absent, stdout is displayed unchanged. */
  render?(line: string): string | undefined;
}

/** The output files of each process that the attempt may start, in the order in which they run. */
export function listOutputFiles(ctx: Context, attempt: Attempt): OutputFile[] {
  const dir = getAttemptDirectory(ctx.home, attempt);
  const runtime = attempt.resolvedAgent && getRuntime(attempt.resolvedAgent.runtime, ctx.config());
  return PROCESSES.map((process) => {
    const { stdout, stderr } = getProcessFiles(dir, process);
    return { stdout, stderr, render: process === "setup" ? undefined : runtime?.renderLine?.bind(runtime) };
  });
}

/** Returns a function that converts each consecutive chunk of one stream to the text to display. */
function createChunkRenderer(render?: OutputFile["render"]): (bytes: Uint8Array) => string {
  const [decoder, splitLines] = [new TextDecoder(), createLineSplitter()];
  return (bytes) => {
    const text = decoder.decode(bytes, { stream: true });
    if (!render) return text;
    return splitLines(text)
      .flatMap((line) => render(line) || [])
      .map((line) => `${line}\n`)
      .join("");
  };
}

function createProcessOutputReader(files: OutputFile): () => Generator<string> {
  const offsets = { stdout: 0, stderr: 0 };
  const renderers = { stdout: createChunkRenderer(files.render), stderr: createChunkRenderer() };
  return function* () {
    for (const { stream, start, end } of listOutputSegments(files, offsets)) {
      for (let offset = start; offset < end; offset += CHUNK_BYTES) {
        const text = renderers[stream](readRange(files[stream], offset, Math.min(CHUNK_BYTES, end - offset)));
        if (text) yield text;
      }
      offsets[stream] = end;
    }
  };
}

/** Returns a reader. Each call of it yields the stdout and stderr since the previous call, in the order written. */
export function createOutputReader(ctx: Context, attempt: Attempt): () => Generator<string> {
  const readers = listOutputFiles(ctx, attempt).map(createProcessOutputReader);
  return function* () {
    for (const read of readers) yield* read();
  };
}

export function isAttemptPruned(ctx: Context, attempt: Attempt): boolean {
  return attempt.endedAt !== null && !existsSync(getAttemptDirectory(ctx.home, attempt));
}
