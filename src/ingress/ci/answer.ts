// Handles one comment without a daemon or stored state. The replies on the thread show what has already been done.

import type { AgentProfile } from "../../agents/subscribe.ts";
import type { Feature } from "../../engine/index.ts";
import type { FeatureContext } from "../../features/context.ts";
import { fetchPostedReplies, hasReply, recordSentReplies } from "../../features/replies.ts";
import { getResultReplyKey } from "../../features/threads/results.ts";
import { ForgeError, retryRequest } from "../../forge/errors.ts";
import type { CiEvent } from "../../forge/forge.ts";
import { describeError, GitmootError } from "../../platform/errors.ts";
import { getOwnProcessId } from "../../platform/identity.ts";
import { canIssueCommands } from "../../repos/authorization.ts";
import { createCommentEvent } from "../comments/event.ts";
import {
  type CommandRequest,
  executeCommand,
  getRequestedAgent,
  isCommandAnswered,
  listCommandRequests,
  queueErrorReply,
  queueRefusalReply,
} from "../comments/execute.ts";
import type { CommentEvent } from "../events.ts";
import { CI_FILE, readCiFile } from "./file.ts";
import { applyCiFile, getCiCheckoutPath, setUpCiHome } from "./setup.ts";

/** A CI run keeps no state for a later retry, so it retries through a longer outage than the daemon does. */
const RETRY_TIMEOUT_MS = 5 * 60_000;
/** The attempt numbers to check for a result: a deferred job posts its result under a later attempt. */
const ATTEMPT_NUMBERS = [0, 1, 2, 3, 4];

/** A shell agent runs in the PR's worktree. `GITMOOT_CHECKOUT` gives it scripts that the PR cannot modify. */
export const trustedCheckoutFeature: Feature<FeatureContext> = {
  buildPromptSections(ctx, _job, environment) {
    environment.env.GITMOOT_CHECKOUT = getCiCheckoutPath(ctx);
    return undefined;
  },
};

export interface CommentEventResult {
  /** The reason why no command was executed. */
  skipReason?: string;
  commandErrors: string[];
}

async function loadAgents(ctx: FeatureContext, repo: string): Promise<Map<string, AgentProfile> | GitmootError> {
  const text = await retryRequest(() => readCiFile(ctx.forge, repo), RETRY_TIMEOUT_MS);
  if (text === undefined) {
    const next = "add it with an [agents.NAME] section, and give the workflow contents: read";
    return new GitmootError(`${CI_FILE} is not on the default branch of ${repo}`, next);
  }
  try {
    return applyCiFile(ctx, text);
  } catch (error) {
    if (error instanceof GitmootError) return error;
    throw error;
  }
}

async function filterUnansweredRequests(
  ctx: FeatureContext,
  { repo, pr }: CommentEvent,
  requests: CommandRequest[],
): Promise<CommandRequest[]> {
  recordSentReplies(
    ctx,
    repo,
    pr,
    (await retryRequest(() => fetchPostedReplies(ctx, repo, pr), RETRY_TIMEOUT_MS)).keys(),
  );
  // An acknowledgement without a result means that an earlier run was interrupted, so it does not count.
  const hasResult = ({ id }: CommandRequest): boolean =>
    ATTEMPT_NUMBERS.some((attempt) => hasReply(ctx, getResultReplyKey({ id, attempt })));
  return requests.filter((request) => !isCommandAnswered(ctx, request) && !hasResult(request));
}

/** Queues the jobs and replies for the comment in `event`, owned by this process. */
export async function handleCommentEvent(
  ctx: FeatureContext,
  event: CiEvent,
  watchIssues: boolean,
): Promise<CommentEventResult> {
  const createSkipResult = (skipReason: string): CommentEventResult => ({ skipReason, commandErrors: [] });
  const owner = getOwnProcessId();
  if (event.action !== "created") return createSkipResult(`the comment was ${event.action}, and only a new one counts`);
  if (!(await createCommentEvent(event, event.comment, () => true)))
    return createSkipResult("the comment holds no command");
  const agents = await loadAgents(ctx, event.repo);
  const names = agents instanceof Map ? [...agents.keys()].map((name) => name.toLowerCase()) : [];
  const isCiAgent = (name: string | undefined): boolean => names.includes(name?.toLowerCase() ?? "/");
  const received = await createCommentEvent(event, event.comment, isCiAgent);
  if (!received) return createSkipResult("the comment holds no command");
  if (received.onIssue && !watchIssues) return createSkipResult("comments on issues count only with --watch-issues");

  const isSharedWithDaemon = ctx.config().daemon.quiet_unknown;
  const ciRequests = listCommandRequests(received).filter(
    (request) => !isSharedWithDaemon || isCiAgent(getRequestedAgent(request)) || request.command.verb === "help",
  );
  if (ciRequests.length === 0) return createSkipResult("the comment is left to a daemon");
  const requests = await filterUnansweredRequests(ctx, received, ciRequests);
  if (requests.length === 0) return createSkipResult("the comment has already been answered");
  if (!(await retryRequest(() => canIssueCommands(ctx, event.repo, received.author), RETRY_TIMEOUT_MS))) {
    queueRefusalReply(ctx, received, owner);
    return createSkipResult(`${received.author} may not give commands`);
  }

  try {
    if (!(agents instanceof Map)) throw agents;
    await setUpCiHome(ctx, event, agents);
  } catch (error) {
    if (!(error instanceof GitmootError) || error instanceof ForgeError) throw error;
    // The reply has its own id, so that a rerun after the setup is fixed still executes the command.
    queueErrorReply(ctx, received, `setup ${received.key}`, error, owner);
    return { commandErrors: [describeError(error)] };
  }
  const commandErrors: string[] = [];
  for (const request of requests) {
    const { verb } = request.command;
    const problem = `\`${verb}\` needs a daemon, because a GitHub Actions run knows nothing of earlier ones`;
    const command = ["job", "help", "merge", "mistake"].includes(verb)
      ? request.command
      : ({ verb: "mistake", problem } as const);
    const commandError = await retryRequest(
      () => executeCommand(ctx, received, { ...request, command }, owner),
      RETRY_TIMEOUT_MS,
    );
    if (commandError) commandErrors.push(commandError);
  }
  return { commandErrors };
}
