// The GraphQL operations that gitmoot and `gh pr comment|view` send, identified by the field that they select.
import type { FakeGitHub } from "./github.ts";
import { canWrite, getAuthorAssociation, getHtmlUrl, type Json } from "./json.ts";
import { getRequiredString, type RequestContext } from "./request.ts";
import { ApiError, type Comment, requireFound } from "./state.ts";
import type { PullRequest } from "./thread.ts";

function buildConnection(nodes: Json[] = []): Json {
  return { nodes, totalCount: nodes.length, pageInfo: { hasNextPage: false, endCursor: null } };
}

function buildCommentNode({ repo }: PullRequest, { id, author, body, createdAt }: Comment): Json {
  return {
    id: `IC_${id}`,
    author: { login: author },
    authorAssociation: getAuthorAssociation(repo, author),
    body,
    createdAt,
  };
}

function buildPullNode(pull: PullRequest): Json {
  const { data, repo } = pull;
  const reviews = repo.data.reviews.filter(({ number }) => number === data.number);
  return {
    id: `PR_${data.id}`,
    number: data.number,
    title: data.title,
    body: data.body,
    isDraft: data.draft,
    url: getHtmlUrl(repo, data.number),
    author: { login: data.author },
    createdAt: data.createdAt,
    baseRefName: data.base,
    headRefName: data.branch,
    headRefOid: pull.getHeadSha(),
    state: data.merged ? "MERGED" : data.state.toUpperCase(),
    isCrossRepository: Boolean(data.fork),
    comments: buildConnection(pull.listComments().map((comment) => buildCommentNode(pull, comment))),
    reviews: buildConnection(
      reviews.map((review) => ({
        ...buildCommentNode(pull, review),
        state: review.verdict,
        submittedAt: review.createdAt,
      })),
    ),
  };
}

/** As on GitHub, the history is newest first, and an edited comment's also holds its creation. */
function buildEditHistory(github: FakeGitHub, nodeId: unknown): Json {
  const comments = github.repos.flatMap(({ data }) => [...data.comments, ...data.inlineComments]);
  const { author, editors } = requireFound(comments.find(({ id }) => nodeId === `IC_${id}` || nodeId === `PRRC_${id}`));
  const buildActor = (login: string): Json => ({
    __typename: login.endsWith("[bot]") ? "Bot" : "User",
    login: login.replace("[bot]", ""),
  });
  const logins = editors ? [author, ...editors].reverse() : [];
  return buildConnection(logins.map((login) => ({ editor: login === null ? null : buildActor(login) })));
}

function executeOperation(github: FakeGitHub, login: string, query: string, variables: Json): Json {
  const input = { ...variables, ...(variables.input as Json | undefined) };
  // The node id may be in any variable, or a string literal in `query`.
  const getTargetPull = (): PullRequest => {
    const candidateIds = new Set([...Object.values(input), ...query.split('"')]);
    return requireFound(
      github.repos.flatMap((repo) => repo.listPulls()).find(({ data }) => candidateIds.has(`PR_${data.id}`)),
    );
  };

  if (query.includes("markPullRequestReadyForReview")) {
    const pull = getTargetPull();
    if (!canWrite(pull.repo.getRole(login)))
      throw new ApiError(403, "Resource not accessible by personal access token");
    pull.setDraft(false);
    return { markPullRequestReadyForReview: { pullRequest: { id: `PR_${pull.data.id}`, isDraft: false } } };
  }
  if (query.includes("enqueuePullRequest")) {
    const pull = getTargetPull();
    if (input.sha !== pull.getHeadSha()) throw new ApiError(422, "Head sha did not match the expected head oid");
    pull.data.isInMergeQueue = true;
    return { enqueuePullRequest: { clientMutationId: null } };
  }
  if (query.includes("isInMergeQueue") && query.includes("node(")) {
    const { merged, isInMergeQueue = false, queueRemovalReason: reason } = getTargetPull().data;
    return { node: { merged: Boolean(merged), isInMergeQueue, timelineItems: { nodes: reason ? [{ reason }] : [] } } };
  }
  if (query.includes("userContentEdits")) return { node: { userContentEdits: buildEditHistory(github, input.id) } };
  if (query.includes("addComment")) {
    const pull = getTargetPull();
    const { id } = pull.addComment(String(input.body), login);
    return {
      addComment: { commentEdge: { node: { url: `${getHtmlUrl(pull.repo, pull.number)}#issuecomment-${id}` } } },
    };
  }
  if (/\bpullRequest\(/.test(query)) {
    const repo = github.getRepo(`${input.owner}/${input.repo ?? input.name}`);
    const pull = repo.getPull(Number(input.pr_number ?? input.number));
    // gh decodes this response strictly, and rejects fields that it did not select.
    const projects = { projectItems: { nodes: [], pageInfo: { hasNextPage: false, endCursor: null } } };
    return { repository: { pullRequest: query.includes("PullRequestProjectItems") ? projects : buildPullNode(pull) } };
  }
  if (/\bviewer\b/.test(query)) return { viewer: { login } };
  throw new ApiError(400, "The fake GitHub does not implement this GraphQL operation");
}

/** As on GitHub, an error is returned as status 200 with an `errors` array. */
export function handleGraphql(github: FakeGitHub, c: RequestContext): Response {
  try {
    return c.json({
      data: executeOperation(github, c.var.login, getRequiredString(c, "query"), (c.var.body.variables ?? {}) as Json),
    });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const type = { 403: "FORBIDDEN", 404: "NOT_FOUND" }[error.status] ?? "UNPROCESSABLE";
    return c.json({ data: null, errors: [{ type, message: error.detail ?? error.message }] });
  }
}
