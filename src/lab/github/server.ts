// Middleware for every route: logging, faults, authentication, rate limiting, ETags and rename redirects.
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { Hono, type Next } from "hono";
import { computeShortHash } from "../../platform/ids.ts";
import type { FakeGitHub, Fault, LoggedRequest } from "./github.ts";
import { handleGraphql } from "./graphql.ts";
import { buildProfileJson, type Json } from "./json.ts";
import { createMergeRoutes } from "./merge-routes.ts";
import type { HostedRepo } from "./repo.ts";
import type { ApiEnv, RequestContext } from "./request.ts";
import { createRepoRoutes } from "./rest.ts";
import { ApiError, requireFound } from "./state.ts";

function buildErrorResponse(
  { status, message, detail }: ApiError,
  { headers, errors: faultErrors }: Fault = {},
): Response {
  const errors = detail ? [{ code: "custom", message: detail }] : faultErrors;
  const body = { message, errors, documentation_url: "https://docs.github.com/rest", status: String(status) };
  return Response.json(body, { status, headers });
}

function buildFaultResponse({ status = 500, message, headers, errors }: Fault): Response {
  const defaultMessage =
    status === 403 || status === 429 ? "You have exceeded a secondary rate limit." : "Server Error";
  return buildErrorResponse(new ApiError(status, message ?? defaultMessage), { headers, errors });
}

async function readBody(c: RequestContext): Promise<Json | undefined> {
  const text = await c.req.text();
  try {
    return text ? Object(JSON.parse(text)) : undefined;
  } catch {
    throw new ApiError(400, "Problems parsing JSON");
  }
}

function authorizeRequest(github: FakeGitHub, c: RequestContext, { login }: LoggedRequest): Response | undefined {
  if (!c.req.header("user-agent"))
    return buildErrorResponse(new ApiError(403, "Request forbidden by administrative rules."));
  if (!login)
    return buildErrorResponse(
      new ApiError(401, c.req.header("authorization") ? "Bad credentials" : "Requires authentication"),
    );
  const { quota } = github;
  const now = Date.parse(github.now()) / 1000;
  if (now >= quota.reset) Object.assign(quota, { remaining: quota.limit, reset: now + 3600 });
  if (quota.remaining <= 0) return buildErrorResponse(new ApiError(403, `API rate limit exceeded for user ${login}.`));
  c.set("login", login);
  return undefined;
}

async function handleRequest(github: FakeGitHub, c: RequestContext, next: Next): Promise<Response> {
  const { method } = c.req;
  const { pathname: path, searchParams } = new URL(c.req.url);
  const token = c.req.header("authorization")?.replace(/^(bearer|token) /i, "") ?? "";
  const login = Object.hasOwn(github.state.tokens, token) ? github.state.tokens[token] : undefined;
  const query = Object.fromEntries(searchParams);
  const body = await readBody(c);
  const entry = { method, path, query, headers: c.req.header(), body, login, receivedAt: Date.now() };
  const logged: LoggedRequest = { ...entry, status: 0, charged: false, injected: false };
  github.logRequest(logged);
  c.set("body", body ?? {});

  const fault = github.takeFault(logged);
  await fault?.before?.(logged);
  if (fault?.hang) return new Promise(() => {});
  logged.injected = fault?.status !== undefined;
  let response = fault?.status && !fault.afterWrite ? buildFaultResponse(fault) : authorizeRequest(github, c, logged);
  if (!response) {
    await next();
    response = c.res;
    logged.charged = true;
  }
  if (fault?.status && fault.afterWrite) response = buildFaultResponse(fault);

  const text = await response.text();
  const headers = new Headers(response.headers);
  logged.status = response.status;
  if (method === "GET" && response.status === 200) {
    // As on GitHub, the ETag ignores headers: a full first page keeps its ETag when a second page appears.
    headers.set("etag", `W/"${computeShortHash(`${token} ${path}?${searchParams} ${text}`, 64)}"`);
    if (c.req.header("if-none-match") === headers.get("etag")) Object.assign(logged, { status: 304, charged: false });
  }
  if (logged.status !== 304 && text) logged.responseBody = JSON.parse(text);
  if (logged.charged) github.quota.remaining--;
  const { limit, remaining, reset } = github.quota;
  for (const [name, value] of Object.entries({ limit, remaining, used: limit - remaining, reset, resource: "core" })) {
    if (!headers.has(`x-ratelimit-${name}`)) headers.set(`x-ratelimit-${name}`, String(value));
  }
  headers.set("date", new Date(github.now()).toUTCString());
  for (const [name, value] of Object.entries(fault?.headers ?? {})) headers.set(name, value);
  if (method !== "GET") github.onWrite?.();

  if (fault?.drop) {
    c.env.incoming.socket.destroy();
    return RESPONSE_ALREADY_SENT;
  }
  return new Response(logged.responseBody === undefined ? null : text, { status: logged.status, headers });
}

function requireVisibleRepo(c: RequestContext, repo: HostedRepo | undefined): HostedRepo {
  return requireFound(repo?.getRole(c.var.login) === "none" ? undefined : repo);
}

export function createGitHubApp(github: FakeGitHub): Hono<ApiEnv> {
  const repoRoutes = createRepoRoutes().route("/", createMergeRoutes());
  return new Hono<ApiEnv>()
    .use(async (c, next) => {
      const response = await handleRequest(github, c, next);
      // Without this reset, hono would overwrite the headers of `response` with the route's.
      c.res = undefined;
      c.res = response;
    })
    .get("/", (c) => c.json({}))
    .get("/user", (c) => c.json(buildProfileJson(c.var.login, "2020-01-01T00:00:00Z")))
    .post("/graphql", (c) => handleGraphql(github, c))
    .use("/repos/:owner/:repo/*", async (c, next) => {
      const name = `${c.req.param("owner")}/${c.req.param("repo")}`;
      const repo = requireVisibleRepo(c, github.getRepo(name));
      c.set("repo", repo);
      if (repo.name.toLowerCase() === name.toLowerCase()) return next();
      const url = c.req.url.replace(`/repos/${name}`, `/repositories/${repo.data.id}`);
      return c.json({ message: "Moved Permanently", url }, c.req.method === "GET" ? 301 : 307, { location: url });
    })
    .use("/repositories/:repoId/*", (c, next) => {
      const repo = github.repos.find(({ data }) => data.id === Number(c.req.param("repoId")));
      c.set("repo", requireVisibleRepo(c, repo));
      return next();
    })
    .route("/repos/:owner/:repo", repoRoutes)
    .route("/repositories/:repoId", repoRoutes)
    .notFound(() => buildErrorResponse(new ApiError(404, "Not Found")))
    .onError((error) => buildErrorResponse(error instanceof ApiError ? error : new ApiError(500, error.message)));
}
