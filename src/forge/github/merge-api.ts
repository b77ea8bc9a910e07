// The GitHub requests for the merge gate, merge queues and stacked pull requests.
import { ForgeError, isRefusal } from "../errors.ts";
import type { MergeForge } from "../forge.ts";
import type { AsyncMergeStatus } from "../merge-types.ts";
import { fetchBranchRules } from "./branch-rules.ts";
import { fetchCheckReport } from "./checks.ts";
import {
  fetchAllPages,
  fetchResource,
  getServerTimeMs,
  ignoreRefusal,
  sendGitHubRequest,
  sendGraphqlRequest,
} from "./client.ts";
import type { GitHubContext } from "./context.ts";
import type { Schemas } from "./convert.ts";

type AsyncMergeResult = Schemas["pull-request-merge-async-result"];

const ENQUEUE_MUTATION = `mutation($id: ID!, $sha: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $sha}) { clientMutationId } }`;

const QUEUE_STATUS_QUERY = `query($id: ID!) { node(id: $id) { ... on PullRequest { merged isInMergeQueue
  timelineItems(last: 1, itemTypes: [REMOVED_FROM_MERGE_QUEUE_EVENT]) {
    nodes { ... on RemovedFromMergeQueueEvent { reason } } } } } }`;

interface QueueStatusResponse {
  node: { merged: boolean; isInMergeQueue: boolean; timelineItems: { nodes: { reason: string | null }[] } };
}

function convertAsyncMergeResult({ status, details }: AsyncMergeResult): AsyncMergeStatus {
  if (status === "pending" && "uuid" in details) return { state: status, requestId: details.uuid };
  return status === "merged" || status === "enqueued"
    ? { state: status }
    : { state: "failed", reason: details.message };
}

export function createMergeApi(ctx: GitHubContext): MergeForge {
  return {
    getCheckReport: (repo, sha) => fetchCheckReport(ctx, repo, sha),
    getBranchRules: (repo, branch, isBlocked) => fetchBranchRules(ctx, repo, branch, isBlocked),

    async findReadyEvent(repo, number) {
      const events = await fetchAllPages<Schemas["issue-event"]>(ctx, `/repos/${repo}/issues/${number}/events`);
      // The order of this list is not documented.
      const createdAt = events
        .flatMap(({ event, created_at }) => (event === "ready_for_review" ? created_at : []))
        .sort()
        .at(-1);
      return createdAt ? { createdAt, ageMs: Math.max(0, getServerTimeMs(ctx) - Date.parse(createdAt)) } : undefined;
    },

    async listDownstackPulls(repo, { number, stack }) {
      if (!stack) return [];
      const path = `/repos/${repo}/stacks/${stack.number}`;
      const { pull_requests: pulls } = await fetchResource<Schemas["pull-request-stack-minimal"]>(ctx, path);
      const index = pulls.findIndex((pull) => pull.number === number);
      if (index === -1) throw new ForgeError("indeterminate", 0, `#${number} has left stack ${stack.number}`);
      return pulls.slice(0, index).flatMap((pull) => (pull.state === "open" ? pull.number : []));
    },

    async startAsyncMerge(repo, { id, number, head, stack }, method) {
      const path = `/repos/${repo}/pulls/${number}/merge-async`;
      // A merge queue has its own merge method.
      const body = { sha: head.sha, ...(method ? { merge_method: method } : { merge_action: "merge_queue" }) };
      try {
        const options = { method: "PUT", body, acceptedStatuses: [400, 409] } as const;
        return convertAsyncMergeResult((await sendGitHubRequest<AsyncMergeResult>(ctx, path, options)).data);
      } catch (error) {
        // An Enterprise Server may have merge queues, but not this endpoint.
        if (stack || !isRefusal(error, 404)) throw error;
        await sendGraphqlRequest(ctx, ENQUEUE_MUTATION, { id, sha: head.sha });
        return { state: "enqueued" };
      }
    },

    async getAsyncMergeStatus(repo, { id, number }, requestId) {
      // A result expires after 24 hours.
      const path = `/repos/${repo}/pulls/${number}/merge-async/${encodeURIComponent(requestId ?? "")}`;
      const result = requestId && (await ignoreRefusal(fetchResource<AsyncMergeResult>(ctx, path), 404));
      if (result) return convertAsyncMergeResult(result);
      // The REST API does not report whether a pull request is still in the merge queue.
      const { node } = await sendGraphqlRequest<QueueStatusResponse>(ctx, QUEUE_STATUS_QUERY, { id });
      const reason = node.timelineItems.nodes[0]?.reason;
      if (node.isInMergeQueue) return { state: "enqueued" };
      if (node.merged) return { state: "merged" };
      return { state: "failed", reason: `it was removed from the merge queue${reason ? ` (${reason})` : ""}` };
    },
  };
}
