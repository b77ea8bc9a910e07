// Executes a comment's commands. Each commits in one transaction with its reply, so handling is idempotent.

import { isKnownAgent } from "../../agents/route.ts";
import { createIssueError, startWork } from "../../app/start-work.ts";
import { cancelJob, findJob, type Job, killTree, resumeJob, retryJob } from "../../engine/index.ts";
import type { FeatureContext } from "../../features/context.ts";
import { COMMENT_EFFECT, hasReply, LOW_PRIORITY_COMMENT_EFFECT, queueReply } from "../../features/replies.ts";
import { requestMerge } from "../../features/tasks/requests.ts";
import { isTransientError } from "../../forge/errors.ts";
import type { Pull } from "../../forge/forge.ts";
import { describeError, GitmootError } from "../../platform/errors.ts";
import { computeShortHash } from "../../platform/ids.ts";
import { isSameName, truncateText } from "../../platform/text.ts";
import type { Action } from "../../platform/vocabulary.ts";
import { canIssueCommands, isAllowedUser } from "../../repos/authorization.ts";
import { listCiAgentNames } from "../ci/file.ts";
import type { CommentEvent } from "../events.ts";
import { type CommentCommand, isUnclearCommand } from "./command.ts";
import { formatHelpReply, formatStatusReply } from "./overview.ts";

const DEFAULT_INSTRUCTIONS: Record<Action, string> = {
  ask: "Answer what the discussion asks. If it asks nothing, explain what this is about.",
  review: "Review this pull request.",
  implement: "Do what the discussion and the latest results on this pull request ask for.",
};

/** A command, with the deterministic `id` that identifies its job and its reply. */
export interface CommandRequest {
  id: string;
  /** Identifies a reply that changes nothing, such as an error. It differs once an edit has changed the command. */
  noticeId: string;
  command: CommentCommand;
}

type CommandExecutor = () => string;

export function listCommandRequests({ key, commands }: CommentEvent): CommandRequest[] {
  return commands.map((command, index) => {
    const id = `pr-comment-${computeShortHash(`${key} ${index}`)}`;
    return { id, noticeId: `${id} ${computeShortHash(JSON.stringify(command))}`, command };
  });
}

export function getRequestedAgent({ command }: CommandRequest): string | undefined {
  return "agent" in command ? command.agent : undefined;
}

/** Whether `quiet_unknown` is set and the command names an unknown agent or job, which another machine may have. */
function isForAnotherMachine(ctx: FeatureContext, request: CommandRequest): boolean {
  const config = ctx.config();
  const agent = getRequestedAgent(request);
  if (!config.daemon.quiet_unknown) return false;
  if (agent !== undefined) return !isKnownAgent(ctx, config, agent);
  return "job" in request.command && !findJob(ctx, request.command.job);
}

function getThreadJob(ctx: FeatureContext, { repo, pr }: CommentEvent, id: string): Job {
  const job = findJob(ctx, id);
  if (job?.pr === pr && isSameName(job.repo, repo)) return job;
  throw new GitmootError(`job \`${truncateText(id, 200)}\` is not a job of #${pr}`, "`/gitmoot status` lists them");
}

/** Starts the job. Its acknowledgement commits together with it. */
async function startRequestedJob(
  ctx: FeatureContext,
  { key, repo, pr, author, location, onIssue }: CommentEvent,
  { id, owner }: Pick<Job, "id" | "owner">,
  { agent, action, text }: Extract<CommentCommand, { verb: "job" }>,
): Promise<void> {
  const locationNote = location ? `\n\n(Written as a review comment on ${location}.)` : "";
  await startWork(ctx, {
    kind: "action",
    origin: { sender: author, source: { kind: "comment", commentKey: key, thread: pr }, owner },
    repo,
    subject: { kind: onIssue ? "issue" : "pull", number: pr },
    id,
    agent,
    action,
    instructions: (text || DEFAULT_INSTRUCTIONS[action]) + locationNote,
    onQueued(job) {
      const body = `Gitmoot queued \`${action}\` job \`${id}\` for \`${job.agent}\`.`;
      queueReply(ctx, `ack ${id}`, { repo, pr, body }, owner);
    },
  });
}

/**
 * Fetches the data that `command` needs. Returns a function to run in a transaction, which returns the reply's body.
 */
async function prepareCommand(
  ctx: FeatureContext,
  comment: CommentEvent,
  command: Exclude<CommentCommand, { verb: "job" }>,
  owner: string | null,
): Promise<CommandExecutor> {
  const { repo, pr, author, onIssue } = comment;
  const fetchPull = async (): Promise<Pull> => {
    if (onIssue) throw createIssueError(pr);
    return ctx.forge.getPull(repo, pr);
  };
  switch (command.verb) {
    case "help":
      return () => formatHelpReply(ctx, repo);
    case "status": {
      const currentPull = onIssue ? undefined : await fetchPull();
      return () => formatStatusReply(ctx, repo, pr, currentPull);
    }
    case "merge": {
      const currentPull = await fetchPull();
      return () => {
        requestMerge(ctx, { repo, pull: currentPull, requestedBy: author, requestedAt: comment.writtenAt, owner });
        return `Gitmoot is running the merge gate on \`${currentPull.head.sha.slice(0, 12)}\`.`;
      };
    }
    case "retry":
      return () =>
        `Gitmoot queued job \`${retryJob(ctx, getThreadJob(ctx, comment, command.job).id, author).id}\` again.`;
    case "cancel":
      return () => {
        const job = getThreadJob(ctx, comment, command.job);
        // Comments have no `kill` verb, and a coordinator that waits for its children is already in state `succeeded`.
        if (job.state === "succeeded" && !job.outcome && job.id === job.rootId) killTree(ctx, job.id, author);
        else cancelJob(ctx, job.id, author);
        return `Gitmoot cancelled job \`${job.id}\`.`;
      };
    case "resume":
      return () => {
        resumeJob(ctx, getThreadJob(ctx, comment, command.job).id, command.choice, author, command.text);
        return `Gitmoot resumed job \`${command.job}\` with \`${command.choice}\`.`;
      };
    case "mistake":
      throw new GitmootError(command.problem, "`/gitmoot help` lists the commands and agents");
  }
}

function hasTakenEffect(ctx: FeatureContext, { id }: CommandRequest): boolean {
  return Boolean(findJob(ctx, id)) || hasReply(ctx, `reply ${id}`);
}

/** Whether a command of `comment` has queued a job, changed one or requested a merge. */
export function hasStartedWork(ctx: FeatureContext, comment: CommentEvent): boolean {
  return listCommandRequests(comment).some((request) => hasTakenEffect(ctx, request));
}

export function isCommandAnswered(ctx: FeatureContext, request: CommandRequest): boolean {
  return hasTakenEffect(ctx, request) || hasReply(ctx, `reply ${request.noticeId}`);
}

export function queueErrorReply(
  ctx: FeatureContext,
  { repo, pr }: CommentEvent,
  id: string,
  error: unknown,
  owner: string | null,
): void {
  queueReply(ctx, `reply ${id}`, { repo, pr, body: `Gitmoot cannot do that: ${describeError(error)}.` }, owner);
}

/** Throws only transient errors. Any other error is posted as a reply, and its message is returned. */
export async function executeCommand(
  ctx: FeatureContext,
  comment: CommentEvent,
  request: CommandRequest,
  owner: string | null,
): Promise<string | undefined> {
  if (isCommandAnswered(ctx, request)) return undefined;
  try {
    const { id, noticeId, command } = request;
    if (command.verb === "job") await startRequestedJob(ctx, comment, { id, owner }, command);
    else {
      const applyCommand = await prepareCommand(ctx, comment, command, owner);
      const replyId = command.verb === "help" || command.verb === "status" ? noticeId : id;
      const kind = command.verb === "merge" ? LOW_PRIORITY_COMMENT_EFFECT : COMMENT_EFFECT;
      ctx.write(() =>
        queueReply(ctx, `reply ${replyId}`, { repo: comment.repo, pr: comment.pr, body: applyCommand() }, owner, kind),
      );
    }
    return undefined;
  } catch (error) {
    if (isTransientError(error)) throw error;
    queueErrorReply(ctx, comment, request.noticeId, error, owner);
    return describeError(error);
  }
}

/**
 * Queues at most one refusal per PR. A bot gets none, because it could reply in a loop. With `quiet_unknown`, neither
 * does an author outside `allowed_users`, because another machine may accept that author. Nor does a comment that
 * may only mention a command.
 */
export function queueRefusalReply(
  ctx: FeatureContext,
  { repo, pr, author, isBot, commands }: CommentEvent,
  owner: string | null,
): void {
  const { allowed_users, quiet_unknown } = ctx.config().daemon;
  if (isBot || commands.every(isUnclearCommand) || (quiet_unknown && !isAllowedUser(ctx, author))) return;
  const body = `Gitmoot takes commands only from ${allowed_users ? "allowed " : ""}people with write access to this repository.`;
  queueReply(ctx, `refusal ${repo.toLowerCase()} ${pr}`, { repo, pr, body }, owner);
}

/** Anyone with write access can edit another's comment, and a command runs with the rights and name of its author. */
async function findEditProblem(ctx: FeatureContext, { repo, author, edit }: CommentEvent): Promise<string | undefined> {
  if (!edit) return undefined;
  const editors = edit.nodeId === undefined ? undefined : await ctx.forge.listCommentEditors(repo, edit.nodeId);
  if (!editors) return "the comment has been edited or deleted, and GitHub does not say by whom";
  const otherEditor = editors.find((editor) => !isSameName(editor, author));
  return otherEditor && `the comment of \`${author}\` has been edited by \`${otherEditor}\``;
}

export async function handleInboxComment(ctx: FeatureContext, comment: CommentEvent): Promise<void> {
  const { repo, author } = comment;
  const requests = listCommandRequests(comment).filter((request) => !isForAnotherMachine(ctx, request));
  if (requests.length === 0) return;
  const hasAgentCommand = requests.some((request) => getRequestedAgent(request) !== undefined);
  const [isAuthorized, ciAgents] = await Promise.all([
    canIssueCommands(ctx, repo, author),
    hasAgentCommand ? listCiAgentNames(ctx.forge, repo) : undefined,
  ]);
  const daemonRequests = requests.filter(
    (request) => !ciAgents?.includes(getRequestedAgent(request)?.toLowerCase() ?? "/"),
  );
  if (daemonRequests.every((request) => isCommandAnswered(ctx, request))) return;
  if (!isAuthorized) return queueRefusalReply(ctx, comment, null);
  const editProblem = await findEditProblem(ctx, comment);
  if (editProblem) {
    const error = new GitmootError(editProblem, "write the command in a new comment");
    return queueErrorReply(ctx, comment, `edit ${comment.key}`, error, null);
  }
  for (const request of daemonRequests) await executeCommand(ctx, comment, request, null);
}
