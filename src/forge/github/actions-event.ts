// Parses the event that triggered a GitHub Actions run.

import * as z from "zod/mini";
import { parseRepoAddress } from "../../git/remote-url.ts";
import { describeError, GitmootError } from "../../platform/errors.ts";
import { readText } from "../../platform/files.ts";
import type { CiEvent } from "../forge.ts";
import { convertComment } from "./convert.ts";

const lineSchema = z.optional(z.nullable(z.number()));
const eventSchema = z.object({
  action: z.string(),
  repository: z.object({ full_name: z.string(), clone_url: z.url({ protocol: /^https?$/ }) }),
  issue: z.optional(z.object({})),
  pull_request: z.optional(z.object({})),
  comment: z.object({
    id: z.number(),
    body: z.nullable(z.string()),
    user: z.nullable(z.object({ login: z.string(), type: z.optional(z.string()) })),
    html_url: z.string(),
    created_at: z.string(),
    updated_at: z.string(),
    path: z.optional(z.string()),
    line: lineSchema,
    original_line: lineSchema,
  }),
});

export function readActionsEvent(path = process.env.GITHUB_EVENT_PATH): CiEvent {
  if (!path) throw new GitmootError("GITHUB_EVENT_PATH is not set", "run this in a GitHub Actions workflow");
  let json: unknown;
  try {
    json = JSON.parse(readText(path) ?? "");
  } catch (error) {
    throw new GitmootError(`cannot read an event from ${path}: ${describeError(error)}`, "check GITHUB_EVENT_PATH");
  }
  const { data } = eventSchema.safeParse(json);
  // Comments on commits and in discussions have neither `issue` nor `pull_request`.
  if (!data?.issue && !data?.pull_request) {
    const cause = `the ${process.env.GITHUB_EVENT_NAME ?? "given"} event is not a comment on a pull request or an issue`;
    throw new GitmootError(cause, "start the workflow with on: issue_comment");
  }
  const { action, repository, comment, issue } = data;
  const source = issue ? "issues" : "pulls";
  return {
    action,
    comment: convertComment(comment),
    source,
    repo: parseRepoAddress(repository.full_name).slug,
    cloneUrl: repository.clone_url,
  };
}
