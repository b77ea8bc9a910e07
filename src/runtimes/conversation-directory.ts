// kimi, pi and opencode resume a conversation only in the directory where it started, and have no flag to override
// that. Each job gets a different worktree, so the conversation's stored directory is changed for the turn.
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { GitmootError } from "../platform/errors.ts";
import type { Env } from "../platform/exec.ts";
import { readText, writeAtomically } from "../platform/files.ts";
import { createLostConversationFailure } from "./failures.ts";
import type { EndedTurn, Turn } from "./runtime.ts";

/** Reads and writes the working directory that a CLI stores for each conversation. */
export interface ConversationDirectoryStore {
  /** Undefined if the conversation does not exist. */
  read(conversation: string, env: Env): string | undefined | Promise<string | undefined>;
  /** Must be idempotent: a second call completes an interrupted one. */
  write(conversation: string, cwd: string, env: Env): unknown;
}

const getOriginFilePath = (dir: string): string => join(dir, "conversation-origin");

export async function relocateConversation(
  runtime: string,
  store: ConversationDirectoryStore,
  turn: Turn,
): Promise<void> {
  const { conversation, cwd, dir, env } = turn;
  if (!conversation) return;
  const origin = /^[\w-]+$/.test(conversation) ? await store.read(conversation, env) : undefined;
  if (origin === undefined) throw new GitmootError(createLostConversationFailure(runtime, conversation).message);
  // The origin file is written first and never overwritten, so that crash recovery can restore the original directory.
  if (!existsSync(getOriginFilePath(dir))) {
    if (origin === cwd) return;
    writeAtomically(getOriginFilePath(dir), origin);
  }
  await store.write(conversation, cwd, env);
}

/** Restores the original directory, so that the user does not later resume the conversation in a job's worktree. */
export async function restoreConversation(store: ConversationDirectoryStore, turn: EndedTurn): Promise<void> {
  const { conversation, dir, env } = turn;
  const origin = readText(getOriginFilePath(dir));
  if (origin && conversation) await store.write(conversation, origin, env);
  rmSync(getOriginFilePath(dir), { force: true });
}
