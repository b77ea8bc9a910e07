import { Hono } from "hono";
import * as json from "./json.ts";
import { requireDirectMerge } from "./merging.ts";
import {
  type ApiEnv,
  filterAndSortRows,
  getOptionalString,
  getRequiredString,
  paginateRows,
  type RequestContext,
} from "./request.ts";
import {
  ApiError,
  type Comment,
  createValidationError,
  type Issue,
  type MergeMethod,
  requireFound,
  type StatusState,
} from "./state.ts";
import { type PullRequest, type Thread, validateBody } from "./thread.ts";

export const NUMBER_PARAM = ":number{[0-9]+}";

function getRequestedThread(c: RequestContext): Thread {
  return c.var.repo.getThread(Number(c.req.param("number")));
}

export function getRequestedPull(c: RequestContext): PullRequest {
  c.var.repo.syncPullHeads();
  return c.var.repo.getPull(Number(c.req.param("number")));
}

function getRequestedComment<Row extends Comment>(c: RequestContext, rows: Row[]): Row {
  return requireFound(rows.find(({ id }) => id === Number(c.req.param("id"))));
}

function filterByThread<Row extends Comment>(c: RequestContext, rows: Row[]): Row[] {
  const { number } = getRequestedThread(c);
  return rows.filter((row) => row.number === number);
}

function filterByState<Row extends Issue>(c: RequestContext, rows: Row[]): Row[] {
  const requestedState = c.req.query("state") ?? "open";
  return rows.filter(({ state }) => requestedState === "all" || state === requestedState);
}

function sendPage<Row>(
  c: RequestContext,
  rows: Row[],
  render: (repo: RequestContext["var"]["repo"], row: Row) => json.Json,
): Response {
  return c.json(paginateRows(c, rows).map((row) => render(c.var.repo, row)));
}

export function requireWriteAccess(c: RequestContext, unlessAuthor?: string | null): void {
  const { repo, login } = c.var;
  if (login === unlessAuthor || json.canWrite(repo.getRole(login))) return;
  throw new ApiError(403, "Resource not accessible by personal access token");
}

function resolveRequestedCommit(c: RequestContext): string {
  const ref = c.req.param("ref") ?? "";
  const sha = c.var.repo.bare.resolve(ref);
  if (!sha) throw new ApiError(422, `No commit found for SHA: ${ref}`);
  return sha;
}

function updateThread(c: RequestContext, target: Thread): void {
  const { data } = target;
  requireWriteAccess(c, data.author);
  data.title = getOptionalString(c, "title") ?? data.title;
  data.body = validateBody(getOptionalString(c, "body") ?? data.body);
  data.updatedAt = c.var.repo.host.now();
  const state = getOptionalString(c, "state") ?? data.state;
  if (state !== data.state) target[state === "closed" ? "close" : "reopen"]();
}

function createPull(c: RequestContext): PullRequest {
  const { repo, login, body } = c.var;
  requireWriteAccess(c);
  const branch = getRequiredString(c, "head").replace(/^[^:]+:/, "");
  const base = getRequiredString(c, "base");
  const [head, baseSha] = [branch, base].map((name) => repo.bare.resolve(`refs/heads/${name}`));
  if (!head || !baseSha) throw createValidationError(`${head ? "base" : "head"} is invalid`);
  repo.syncPullHeads();
  if (
    repo
      .listPulls()
      .some(({ data }) => data.state === "open" && !data.fork && data.branch === branch && data.base === base)
  ) {
    throw createValidationError(`A pull request already exists for ${repo.name.split("/")[0]}:${branch}.`);
  }
  if (repo.bare.isAncestor(head, baseSha)) throw createValidationError(`No commits between ${base} and ${branch}`);
  const draft = body.draft === true;
  if (draft && !repo.data.allowDrafts)
    throw createValidationError("Draft pull requests are not supported in this repository.");
  const title = getRequiredString(c, "title");
  if ([...title].length > 256) throw createValidationError("title is too long (maximum is 256 characters)");
  return repo.openPull({ title, body: getOptionalString(c, "body"), author: login, branch, base, draft });
}

function listPulls(c: RequestContext): Response {
  const { repo } = c.var;
  const { head, base } = c.req.query();
  // GitHub ignores a head filter that names no owner.
  const [owner, branch] = head?.includes(":") ? head.split(":") : [];
  repo.syncPullHeads();
  const rows = repo
    .listPulls()
    .map(({ data }) => data)
    .filter((data) => !base || data.base === base)
    .filter((data) => !branch || data.branch === branch)
    .filter((data) => !owner || (data.fork ?? repo.name.split("/")[0])?.toLowerCase() === owner.toLowerCase());
  return sendPage(c, filterAndSortRows(c, filterByState(c, rows), "pulls"), json.buildListedPullJson);
}

/** The routes under `/repos/{owner}/{repo}`. */
export function createRepoRoutes(): Hono<ApiEnv> {
  return new Hono<ApiEnv>()
    .get("/", (c) => c.json(json.buildRepoJson(c.var.repo, c.var.login)))
    .get("/collaborators/:user/permission", (c) => {
      requireWriteAccess(c);
      return c.json(json.buildPermissionJson(c.req.param("user"), c.var.repo.getRole(c.req.param("user"))));
    })
    .get("/contents/:path{.+}", (c) => c.json(json.buildContentJson(c.var.repo, c.req.param("path"))))

    .get("/issues", (c) =>
      sendPage(c, filterAndSortRows(c, filterByState(c, c.var.repo.data.issues), "issues"), json.buildIssueJson),
    )
    .get("/issues/comments", (c) =>
      sendPage(c, filterAndSortRows(c, c.var.repo.data.comments, "comments"), json.buildCommentJson),
    )
    .get("/issues/comments/:id", (c) =>
      c.json(json.buildCommentJson(c.var.repo, getRequestedComment(c, c.var.repo.data.comments))),
    )
    .patch("/issues/comments/:id", (c) => {
      const comment = getRequestedComment(c, c.var.repo.data.comments);
      requireWriteAccess(c, comment.author);
      c.var.repo.editComment(comment, getRequiredString(c, "body"));
      return c.json(json.buildCommentJson(c.var.repo, comment));
    })
    .get(`/issues/${NUMBER_PARAM}`, (c) => c.json(json.buildIssueJson(c.var.repo, getRequestedThread(c).data)))
    .get(`/issues/${NUMBER_PARAM}/comments`, (c) =>
      sendPage(c, filterAndSortRows(c, getRequestedThread(c).listComments(), "comments"), json.buildCommentJson),
    )
    .post(`/issues/${NUMBER_PARAM}/comments`, (c) =>
      c.json(
        json.buildCommentJson(c.var.repo, getRequestedThread(c).addComment(getRequiredString(c, "body"), c.var.login)),
        201,
      ),
    )

    .get("/pulls", listPulls)
    .post("/pulls", (c) => c.json(json.buildPullJson(c.var.repo, createPull(c).data), 201))
    .get("/pulls/comments", (c) =>
      sendPage(c, filterAndSortRows(c, c.var.repo.data.inlineComments, "comments"), json.buildInlineCommentJson),
    )
    .get(`/pulls/${NUMBER_PARAM}`, (c) => c.json(json.buildPullJson(c.var.repo, getRequestedPull(c).data)))
    .patch(`/pulls/${NUMBER_PARAM}`, (c) => {
      const target = getRequestedPull(c);
      updateThread(c, target);
      return c.json(json.buildPullJson(c.var.repo, target.data));
    })
    .get(`/pulls/${NUMBER_PARAM}/comments`, (c) =>
      sendPage(
        c,
        filterAndSortRows(c, filterByThread(c, c.var.repo.data.inlineComments), "comments"),
        json.buildInlineCommentJson,
      ),
    )
    .post(`/pulls/${NUMBER_PARAM}/comments/:id/replies`, (c) => {
      const { path, line, id, replyTo = id } = getRequestedComment(c, c.var.repo.data.inlineComments);
      const reply = getRequestedPull(c).addInlineComment(
        getRequiredString(c, "body"),
        { path, line, replyTo },
        c.var.login,
      );
      return c.json(json.buildInlineCommentJson(c.var.repo, reply), 201);
    })
    .get(`/pulls/${NUMBER_PARAM}/reviews`, (c) =>
      sendPage(c, filterByThread(c, c.var.repo.data.reviews), json.buildReviewJson),
    )
    .put(`/pulls/${NUMBER_PARAM}/merge`, (c) => {
      requireWriteAccess(c);
      const pull = getRequestedPull(c);
      requireDirectMerge(c.var.repo, pull.data);
      const sha = pull.merge({
        method: (getOptionalString(c, "merge_method") ?? "merge") as MergeMethod,
        sha: getOptionalString(c, "sha"),
        title: getOptionalString(c, "commit_title"),
        message: getOptionalString(c, "commit_message"),
        by: c.var.login,
      });
      return c.json({ sha, merged: true, message: "Pull Request successfully merged" });
    })

    .delete("/git/refs/:ref{.+}", (c) => {
      const { repo } = c.var;
      const ref = `refs/${c.req.param("ref")}`;
      requireWriteAccess(c);
      if (!repo.bare.listRefs().has(ref)) throw new ApiError(422, "Reference does not exist");
      repo.syncPullHeads();
      repo.bare.runGit("update-ref", "-d", ref);
      repo.syncPullHeads();
      return c.body(null, 204);
    })
    .get("/commits/:ref/check-runs", (c) => {
      const sha = resolveRequestedCommit(c);
      const runs = c.var.repo.data.checks.filter((check) => check.sha === sha);
      const pageRuns = paginateRows(c, runs).map((run) => json.buildCheckJson(c.var.repo, run));
      return c.json({ total_count: runs.length, check_runs: pageRuns });
    })
    .get("/commits/:ref/status", (c) => {
      const sha = resolveRequestedCommit(c);
      return c.json(json.buildCombinedStatusJson(c.var.repo, sha, paginateRows(c, c.var.repo.listStatuses(sha))));
    })
    .post("/statuses/:ref", (c) => {
      requireWriteAccess(c);
      const state = getRequiredString(c, "state") as StatusState;
      const context = getOptionalString(c, "context") ?? "default";
      const status = c.var.repo.setStatus(
        resolveRequestedCommit(c),
        context,
        state,
        getOptionalString(c, "description"),
      );
      return c.json(json.buildStatusJson(c.var.repo, status), 201);
    });
}
