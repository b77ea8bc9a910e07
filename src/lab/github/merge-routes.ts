// The routes under `/repos/{owner}/{repo}` that the merge gate reads, and those of asynchronous merges.
import { Hono } from "hono";
import * as json from "./merge-json.ts";
import { completeAsyncMerge, createAsyncMerge } from "./merging.ts";
import { type ApiEnv, getOptionalString, paginateRows, type RequestContext } from "./request.ts";
import { getRequestedPull, NUMBER_PARAM, requireWriteAccess } from "./rest.ts";
import { ApiError, type BranchRule, type MergeMethod, requireFound } from "./state.ts";

function findProtection(c: RequestContext): BranchRule | undefined {
  return c.var.repo.listBranchRules(c.req.param("branch") ?? "").find((rule) => rule.isClassic);
}

function startAsyncMerge(c: RequestContext): Response {
  requireWriteAccess(c);
  const pull = getRequestedPull(c);
  const { data } = pull;
  if (data.merged)
    return c.json({ status: "merged", details: { message: "Pull request is already merged.", sha: data.merged.sha } });
  if (data.state !== "open" || data.draft)
    return c.json(
      { status: "failed", details: { message: `Pull request is ${data.draft ? "a draft" : "closed"}.` } },
      400,
    );
  if (data.isInMergeQueue)
    return c.json({ status: "enqueued", details: { message: "Pull request is already in the merge queue." } });
  if (data.asyncMerge?.status === "pending") return c.json(json.buildAsyncMergeJson(data, data.asyncMerge), 409);
  const request = createAsyncMerge(pull, {
    sha: getOptionalString(c, "sha") ?? data.sha,
    method: getOptionalString(c, "merge_method") as MergeMethod | undefined,
    action: getOptionalString(c, "merge_action") ?? "default",
  });
  return c.json(json.buildAsyncMergeJson(data, request), 202);
}

/** The first read finds the request still pending, and completes it. */
function getAsyncMerge(c: RequestContext): Response {
  const pull = getRequestedPull(c);
  const { asyncMerge } = pull.data;
  const request = requireFound(asyncMerge?.uuid === c.req.param("uuid") ? asyncMerge : undefined);
  const response = c.json(json.buildAsyncMergeJson(pull.data, request));
  if (request.status === "pending") completeAsyncMerge(c.var.repo, pull, request);
  return response;
}

export function createMergeRoutes(): Hono<ApiEnv> {
  return new Hono<ApiEnv>()
    .get("/actions/runs", (c) => {
      const { repo } = c.var;
      const headSha = c.req.query("head_sha");
      const runs = (repo.data.workflowRuns ?? []).filter(({ sha }) => !headSha || sha === headSha).reverse();
      const pageRuns = paginateRows(c, runs).map((run) => json.buildWorkflowRunJson(repo, run));
      return c.json({ total_count: runs.length, workflow_runs: pageRuns });
    })
    .get(`/issues/${NUMBER_PARAM}/events`, (c) => {
      const events = paginateRows(c, getRequestedPull(c).data.events ?? []);
      return c.json(events.map((event) => json.buildEventJson(c.var.repo, event)));
    })
    .get("/rules/branches/:branch", (c) => {
      const rulesets = c.var.repo.listBranchRules(c.req.param("branch")).filter((rule) => !rule.isClassic);
      return c.json(
        paginateRows(
          c,
          rulesets.flatMap((rule) => json.buildRulesetJson(c.var.repo, rule)),
        ),
      );
    })
    .get("/branches/:branch", (c) => {
      const name = c.req.param("branch");
      const sha = requireFound(c.var.repo.bare.resolve(`refs/heads/${name}`));
      return c.json(json.buildBranchJson(c.var.repo, name, sha, findProtection(c)));
    })
    .get("/branches/:branch/protection", (c) => {
      if (c.var.repo.getRole(c.var.login) !== "admin") throw new ApiError(404, "Not Found");
      return c.json(json.buildProtectionJson(requireFound(findProtection(c))));
    })
    .get(`/stacks/${NUMBER_PARAM}`, (c) => {
      const stack = c.var.repo.data.stacks?.find(({ number }) => number === Number(c.req.param("number")));
      return c.json(json.buildStackJson(c.var.repo, requireFound(stack)));
    })
    .put(`/pulls/${NUMBER_PARAM}/merge-async`, startAsyncMerge)
    .get(`/pulls/${NUMBER_PARAM}/merge-async/:uuid`, getAsyncMerge);
}
