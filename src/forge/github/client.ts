// The client for GitHub's HTTP API. Octokit and the token are loaded lazily, on the first request.

import { LRUCache } from "lru-cache";
import { getApiUrl, isDefaultHost } from "../../git/hosts.ts";
import { formatDuration } from "../../platform/duration.ts";
import { describeError } from "../../platform/errors.ts";
import { fetchWithoutRetry } from "../../platform/fetch.ts";
import { version } from "../../platform/self.ts";
import { collapseWhitespace, truncateText } from "../../platform/text.ts";
import { ForgeError, isRefusal } from "../errors.ts";
import { clearApiToken, findApiToken } from "./access.ts";
import type { GitHubContext } from "./context.ts";
import { computeRateLimitDelayMs, getRateLimitPauseMs, pauseRequests } from "./rate-limit.ts";

export const PAGE_SIZE = 100;
const MAX_PAGES = 100;
const MAX_REDIRECTS = 5;
const MAX_CACHED_CHARACTERS = 4 << 20;

export type QueryParameters = Record<string, string | number | undefined>;

export interface GitHubResponse<T> {
  /** 304 if the request's `etag` still matches, in which case `data` is empty. */
  status: number;
  headers: Record<string, string | undefined>;
  data: T;
}

export interface RequestOptions {
  method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  query?: QueryParameters;
  body?: object;
  etag?: string | null;
  /** The error statuses whose response is returned, if it has a `details` field, and not thrown. */
  acceptedStatuses?: readonly number[];
}

/** Responses by URL. JSON text takes less memory than objects, and its size is known. */
const cache = new LRUCache<string, { headers: GitHubResponse<unknown>["headers"]; json: string; readAt: number }>({
  maxSize: MAX_CACHED_CHARACTERS,
  sizeCalculation: ({ json }) => json.length,
});
/** Maps `…/repos/OLD` to `…/repositories/ID` for renamed repos, because each redirect counts against the rate limit. */
const repoRedirects = new Map<string, string>();
const REPO_URL_PATTERN = /^.*?\/(?:repos\/[^/?]+\/[^/?]+|repositories\/\d+)/;
const consecutiveRateLimitCounts = new WeakMap<GitHubContext, number>();
const serverClockOffsetsMs = new WeakMap<GitHubContext, number>();

/** Returns the current time on GitHub's clock, estimated from the last response. It is up to a second early. */
export function getServerTimeMs(ctx: GitHubContext): number {
  return Date.now() + (serverClockOffsetsMs.get(ctx) ?? 0);
}

/** Returns whether a request for `slug` has been redirected since the last call. */
export function takeRepoRedirect(ctx: GitHubContext, slug: string): boolean {
  return repoRedirects.delete(new URL(`${getApiUrl(ctx.host)}/repos/${slug}`).href);
}

function getLoginHint({ host }: GitHubContext): string {
  return isDefaultHost(host) ? "set GH_TOKEN, or run gh auth login" : `run gh auth login --hostname ${host}`;
}

function buildUrl(ctx: GitHubContext, path: string, query: QueryParameters = {}): string {
  const url = new URL(path.startsWith("/") ? getApiUrl(ctx.host) + path : path);
  // Redirects and Link headers are followed with the token, so they must stay on the API's origin.
  if (url.origin !== new URL(getApiUrl(ctx.host)).origin) {
    throw new ForgeError("refused", 0, `GitHub returned a URL on another host, ${url.host}`, "check GITHUB_API_URL");
  }
  for (const [name, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(name, String(value));
  return url.href.replace(REPO_URL_PATTERN, (repo) => repoRedirects.get(repo) ?? repo);
}

async function sendHttpRequest(
  ctx: GitHubContext,
  url: string,
  { method = "GET", body, etag }: RequestOptions,
): Promise<GitHubResponse<unknown>> {
  const token = await findApiToken(ctx);
  if (!token)
    throw new ForgeError("unauthenticated", 0, `no GitHub token was found for ${ctx.host}`, getLoginHint(ctx));
  const octokit = await import("@octokit/request");
  const { timeout: timeoutMs } = ctx.config().github;
  const signal = AbortSignal.timeout(timeoutMs);
  try {
    const httpResponse = await octokit.request({
      method,
      url,
      data: body,
      headers: {
        accept: "application/vnd.github+json",
        authorization: `Bearer ${token}`,
        "user-agent": `gitmoot/${version}`,
        "x-github-api-version": "2022-11-28",
        ...(etag && { "if-none-match": etag }),
      },
      request: { signal, redirect: "manual", fetch: fetchWithoutRetry },
    });
    // Octokit returns an unparsable body as text: a truncated response, or a proxy's HTML page.
    if (httpResponse.status < 300 && httpResponse.status !== 204 && typeof httpResponse.data !== "object")
      throw new Error("not JSON");
    return httpResponse as GitHubResponse<unknown>;
  } catch (error) {
    const { response } = error as { response?: GitHubResponse<unknown> };
    if (response) return response;
    const cause = signal.aborted ? `request timed out after ${formatDuration(timeoutMs)}` : describeError(error);
    throw new ForgeError("indeterminate", 0, `cannot reach ${new URL(url).host}: ${cause}`, "check the network");
  }
}

function createRateLimitError(ctx: GitHubContext, status: number): ForgeError {
  const pauseMs = getRateLimitPauseMs(ctx);
  const next = `it lifts in ${formatDuration(Math.ceil(pauseMs / 1000) * 1000)}`;
  return new ForgeError("rate_limited", status, "GitHub's rate limit was reached", next, pauseMs);
}

interface ErrorDetail {
  code?: string;
  message?: string;
}

function handleErrorResponse(
  ctx: GitHubContext,
  requestLabel: string,
  { status, headers, data }: GitHubResponse<unknown>,
): ForgeError {
  const { message = "", errors = [] } = Object(data) as { message?: string; errors?: (ErrorDetail | string | null)[] };
  const details = [errors]
    .flat()
    .map((error): ErrorDetail => (typeof error === "string" ? { message: error } : (error ?? {})));
  const serverMessage = [message, ...details.map((detail) => detail.message)].filter(Boolean).join(": ");
  const isQuotaExhausted = headers["retry-after"] || headers["x-ratelimit-remaining"] === "0";
  const isRequestLimit =
    status === 429 || (status === 403 && (isQuotaExhausted || /rate limit|abuse/i.test(serverMessage)));
  // GitHub reports its undocumented limit on content creation as a validation error.
  const isCreationLimit =
    (status === 403 || status === 422) &&
    (/submitted too quickly/i.test(serverMessage) || details.some(({ code }) => code === "abuse"));
  if (isRequestLimit || isCreationLimit) {
    // Requests that were already in flight when the limit was reached do not increase the backoff again.
    if (getRateLimitPauseMs(ctx) === 0) {
      const rateLimitCount = consecutiveRateLimitCounts.get(ctx) ?? 0;
      consecutiveRateLimitCounts.set(ctx, rateLimitCount + 1);
      pauseRequests(ctx, computeRateLimitDelayMs(headers, rateLimitCount));
    }
    return createRateLimitError(ctx, status);
  }
  const text = `GitHub answered ${status} to ${requestLabel}${serverMessage && `: ${truncateText(collapseWhitespace(serverMessage), 300)}`}`;
  if (status >= 500 || status === 408) return new ForgeError("indeterminate", status, text, "try again later");
  if (status === 401) {
    clearApiToken(ctx);
    return new ForgeError("unauthenticated", status, text, getLoginHint(ctx));
  }
  const isAccessError = status === 403 || status === 404;
  return new ForgeError(
    "refused",
    status,
    text,
    isAccessError ? "check the name, and that the token has access" : undefined,
  );
}

/** Sends one request, following redirects. `path` is like `/repos/o/r/pulls/1`. Writes must go through the outbox. */
export async function sendGitHubRequest<T>(
  ctx: GitHubContext,
  path: string,
  options: RequestOptions = {},
): Promise<GitHubResponse<T>> {
  if (getRateLimitPauseMs(ctx) > 0) throw createRateLimitError(ctx, 0);
  let url = buildUrl(ctx, path, options.query);
  const requestLabel = `${options.method ?? "GET"} ${new URL(url).pathname}`;
  for (let redirectCount = 0; ; redirectCount++) {
    const response = await sendHttpRequest(ctx, url, options);
    const { status, headers } = response;
    if (headers.date) serverClockOffsetsMs.set(ctx, Date.parse(headers.date) - Date.now() || 0);
    const isAcceptedError = options.acceptedStatuses?.includes(status) && "details" in Object(response.data);
    if (status < 300 || status === 304 || isAcceptedError) {
      if (getRateLimitPauseMs(ctx) === 0 && status !== 304) consecutiveRateLimitCounts.delete(ctx);
      return response as GitHubResponse<T>;
    }
    if (status >= 400 || !headers.location || redirectCount === MAX_REDIRECTS)
      throw handleErrorResponse(ctx, requestLabel, response);
    const redirectUrl = buildUrl(ctx, new URL(headers.location, url).href);
    const [from, to] = [url, redirectUrl].map((text) => REPO_URL_PATTERN.exec(text)?.[0]);
    if (status === 301 && from && to) repoRedirects.set(from, to);
    url = redirectUrl;
  }
}

async function fetchWithCache<T>(
  ctx: GitHubContext,
  path: string,
  query?: QueryParameters,
): Promise<GitHubResponse<T>> {
  const url = buildUrl(ctx, path, query);
  const cached = cache.get(url);
  const readAt = performance.now();
  const response = await sendGitHubRequest<T>(ctx, url, { etag: cached?.headers.etag });
  const { etag, link } = response.headers;
  // Octokit parses a number that is too large for a double as a bigint.
  const stringifyBigInt = (_: string, value: unknown): unknown => (typeof value === "bigint" ? String(value) : value);
  const entry =
    response.status === 304 && cached
      ? cached
      : { headers: { etag, link }, json: JSON.stringify(response.data, stringifyBigInt) };
  const data = JSON.parse(entry.json);
  // A full page is not cached: a 304 for it would not show whether a next page now exists.
  if (Array.isArray(data) && data.length >= PAGE_SIZE) cache.delete(url);
  else cache.set(url, { ...entry, readAt });
  return { status: 200, headers: entry.headers, data };
}

/** Sends a conditional GET, which does not count against the rate limit if the cached response is still valid. */
export async function fetchResource<T>(ctx: GitHubContext, path: string, query?: QueryParameters): Promise<T> {
  return (await fetchWithCache<T>(ctx, path, query)).data;
}

/**
 * Returns the cached response for `path` if it is younger than `maxAgeMs`. It may be stale: never base a write on it.
 */
export function getCachedResource<T>(ctx: GitHubContext, path: string, maxAgeMs: number): T | undefined {
  const cached = cache.get(buildUrl(ctx, path));
  return cached && performance.now() - cached.readAt < maxAgeMs ? JSON.parse(cached.json) : undefined;
}

/** Resolves to undefined if GitHub refuses the request with one of `statuses`. */
export function ignoreRefusal<T>(response: Promise<T>, ...statuses: number[]): Promise<T | undefined> {
  return response.catch((error) => (isRefusal(error, ...statuses) ? undefined : Promise.reject(error)));
}

export function getNextPageUrl({ headers }: GitHubResponse<unknown>): string | undefined {
  return /<([^<>]+)>;\s*rel="next"/.exec(headers.link ?? "")?.[1];
}

/** Returns the rows of all pages. `field` names the array in a response that wraps it, such as `check_runs`. */
export async function fetchAllPages<T>(
  ctx: GitHubContext,
  path: string,
  query: QueryParameters = {},
  field?: string,
): Promise<T[]> {
  const rows: T[] = [];
  let nextUrl: string | undefined = buildUrl(ctx, path, { per_page: PAGE_SIZE, ...query });
  for (let pageCount = 0; nextUrl; pageCount++) {
    if (pageCount === MAX_PAGES) throw new ForgeError("refused", 0, `${path} has more than ${rows.length} entries`);
    const response: GitHubResponse<Record<string, T[]>> = await fetchWithCache(ctx, nextUrl);
    rows.push(...((field ? response.data[field] : response.data) as T[]));
    nextUrl = getNextPageUrl(response);
  }
  return rows;
}

export async function sendGraphqlRequest<T>(ctx: GitHubContext, query: string, variables: object): Promise<T> {
  type GraphqlResponse = { data: T; errors?: { type?: string; message: string }[] };
  const url = `${getApiUrl(ctx.host).replace(/\/v3$/, "")}/graphql`;
  const response = await sendGitHubRequest<GraphqlResponse>(ctx, url, { method: "POST", body: { query, variables } });
  const { data, errors } = response.data;
  if (!errors?.length) return data;
  // GraphQL reports errors with a 200.
  throw handleErrorResponse(ctx, "a GraphQL request", {
    ...response,
    status: errors[0]?.type === "RATE_LIMITED" ? 429 : 422,
  });
}
