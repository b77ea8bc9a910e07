// The GitHub requests behind each method of `Forge`. The comment feed and the merge gate have their own files.
import { ForgeError, isRefusal } from "../errors.ts";
import type { Comment, Forge, MergeMethod, NewPull, Pull } from "../forge.ts";
import { findApiToken } from "./access.ts";
import {
  fetchAllPages,
  fetchResource,
  getCachedResource,
  ignoreRefusal,
  PAGE_SIZE,
  sendGitHubRequest,
  sendGraphqlRequest,
} from "./client.ts";
import { listCommentEditors } from "./comment-editors.ts";
import type { GitHubContext } from "./context.ts";
import {
  convertComment,
  convertIssue,
  convertPull,
  convertReview,
  type GitHubComment,
  type GitHubPull,
  type Schemas,
} from "./convert.ts";
import { readFeed } from "./feed.ts";
import { createMergeApi } from "./merge-api.ts";

/** The requests to one host. `repo` is a slug on that host, not a registered name. */
export type GitHubApi = Omit<Forge, "getLimits" | "getApiHost" | "getPullUrl" | "findSupportError" | "refreshLocation">;

const MERGE_METHOD_SETTINGS = [
  ["squash", "allow_squash_merge"],
  ["merge", "allow_merge_commit"],
  ["rebase", "allow_rebase_merge"],
] as const;

const MARK_READY_MUTATION =
  "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } } }";

export function createGitHubApi(ctx: GitHubContext): GitHubApi {
  const getRepository = (repo: string): Promise<Schemas["full-repository"]> => fetchResource(ctx, `/repos/${repo}`);
  const listCommentsAt = async (path: string): Promise<Comment[]> =>
    (await fetchAllPages<GitHubComment>(ctx, path)).map(convertComment);

  async function createPull(repo: string, body: NewPull): Promise<Pull> {
    try {
      return convertPull(
        (await sendGitHubRequest<GitHubPull>(ctx, `/repos/${repo}/pulls`, { method: "POST", body })).data,
      );
    } catch (error) {
      const lacksDrafts =
        body.draft && isRefusal(error, 422) && /draft pull requests are not supported/i.test(error.message);
      if (!lacksDrafts) throw error;
      return createPull(repo, { ...body, draft: false });
    }
  }

  async function mergePull(repo: string, number: number, sha: string, methods: MergeMethod[]): Promise<MergeMethod> {
    const [method = "squash", ...otherMethods] = methods;
    try {
      const body = { sha, merge_method: method };
      await sendGitHubRequest(ctx, `/repos/${repo}/pulls/${number}/merge`, { method: "PUT", body });
      return method;
    } catch (error) {
      // A branch's rules can forbid a method that the repo allows.
      const isMethodForbidden = isRefusal(error, 405) && /(merges|commits|method).* not allowed/i.test(error.message);
      if (!isMethodForbidden || otherMethods.length === 0) throw error;
      return mergePull(repo, number, sha, otherMethods);
    }
  }

  return {
    ...createMergeApi(ctx),
    hasCredentials: async () => Boolean(await findApiToken(ctx)),
    getOwnLogin: async () =>
      (await ignoreRefusal(fetchResource<Schemas["public-user"]>(ctx, "/user"), 403, 404))?.login,

    async hasWriteAccess(repo, login) {
      const path = `/repos/${repo}/collaborators/${encodeURIComponent(login)}/permission`;
      const response = await ignoreRefusal(
        fetchResource<Schemas["repository-collaborator-permission"]>(ctx, path),
        404,
      );
      return response?.permission === "admin" || response?.permission === "write";
    },

    async readDefaultBranchFile(repo, path) {
      const file = await ignoreRefusal(
        fetchResource<Schemas["content-file"]>(ctx, `/repos/${repo}/contents/${path}`),
        403,
        404,
      );
      return file && new TextDecoder().decode(Buffer.from(file.content ?? "", "base64"));
    },

    getIssue: async (repo, number) =>
      convertIssue(await fetchResource<Schemas["issue"]>(ctx, `/repos/${repo}/issues/${number}`)),

    async getPull(repo, number, maxAgeMs = 0) {
      const path = `/repos/${repo}/pulls/${number}`;
      const pull =
        getCachedResource<GitHubPull>(ctx, path, maxAgeMs) ??
        (await ignoreRefusal(fetchResource<GitHubPull>(ctx, path), 404));
      if (pull) return convertPull(pull);
      const next = "check the number, and that the token has access to the repo";
      throw new ForgeError("refused", 404, `pull request #${number} was not found in ${repo}`, next);
    },

    async listPullsByBranch(repo, branch) {
      // The filter needs the owner's current name, and the repo may have been transferred.
      const { owner } = await getRepository(repo);
      const query = { state: "all", head: `${owner.login}:${branch}` };
      return (await fetchAllPages<GitHubPull>(ctx, `/repos/${repo}/pulls`, query)).map(convertPull);
    },

    async isBaseOfOpenPull(repo, branch) {
      const query = { state: "open", base: branch, per_page: 1 };
      return (await fetchResource<GitHubPull[]>(ctx, `/repos/${repo}/pulls`, query)).length > 0;
    },

    listComments: (repo, number) => listCommentsAt(`/repos/${repo}/issues/${number}/comments`),
    listReviewComments: (repo, number) => listCommentsAt(`/repos/${repo}/pulls/${number}/comments`),
    listCommentEditors: (_repo, nodeId) => listCommentEditors(ctx, nodeId),
    listReviews: async (repo, number) =>
      (await fetchAllPages<Schemas["pull-request-review"]>(ctx, `/repos/${repo}/pulls/${number}/reviews`)).map(
        convertReview,
      ),

    async listMergeMethods(repo) {
      const settings = await getRepository(repo);
      // GitHub omits these settings for some tokens.
      return MERGE_METHOD_SETTINGS.flatMap(([method, setting]) => (settings[setting] === false ? [] : method));
    },

    async createComment(repo, number, body) {
      const path = `/repos/${repo}/issues/${number}/comments`;
      return convertComment(
        (await sendGitHubRequest<GitHubComment>(ctx, path, { method: "POST", body: { body } })).data,
      );
    },

    createPull,
    // The REST API has no endpoint for this.
    markPullReady: (_repo, { id }) => sendGraphqlRequest(ctx, MARK_READY_MUTATION, { id }),
    mergePull,

    pollComments: (feed, onComments) => readFeed(ctx, feed, (comments) => onComments(comments.map(convertComment))),

    async pollPulls(repo, etag) {
      // Any change moves its pull request to the first page, so a 304 for that page covers all of them.
      const query = { state: "all", sort: "updated", direction: "desc", per_page: PAGE_SIZE };
      const { status, data, headers } = await sendGitHubRequest<GitHubPull[]>(ctx, `/repos/${repo}/pulls`, {
        query,
        etag,
      });
      return status === 304 ? undefined : { pulls: data.map(convertPull), etag: headers.etag ?? null };
    },
  };
}
