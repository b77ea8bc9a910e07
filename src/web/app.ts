// The HTTP app: all routes, with the middleware for access control, security headers and errors.

import { Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { HTTPException } from "hono/http-exception";
import { NotFoundError } from "../app/views/runs.ts";
import type { FeatureContext } from "../features/context.ts";
import { describeError, GitmootError } from "../platform/errors.ts";
import type { AccessControl } from "./access.ts";
import { createEventStream } from "./event-stream.ts";
import { createJobRoutes } from "./job-routes.ts";
import { createPageRoutes } from "./pages.ts";
import { createHttpError, getRequestMetadata, MAX_BODY_BYTES, rejectUndeclaredInput } from "./request.ts";
import { createRunRoutes } from "./run-routes.ts";
import { createSessionRoutes } from "./session-routes.ts";
import { createTaskRoutes } from "./task-routes.ts";
import { getActivity } from "./views/activity.ts";
import { getAgentOverview } from "./views/agents.ts";
import { createWorkflowRoutes } from "./workflow-routes.ts";

const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  // The recording player is WebAssembly, and the terminal writes its own style elements.
  "script-src 'self' 'wasm-unsafe-eval'",
  "style-src 'self' 'unsafe-inline'",
  "img-src 'self' data:",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join("; ");

const SECURITY_HEADERS = {
  "content-security-policy": CONTENT_SECURITY_POLICY,
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "cache-control": "no-store",
};

export function createApp(ctx: FeatureContext, access: AccessControl): Hono {
  const app = new Hono();
  const eventStream = createEventStream(ctx, access);

  app.use(async (c, next) => {
    const request = getRequestMetadata(c);
    const denial =
      access.checkHostAndOrigin(request) ?? (c.req.path.startsWith("/api") && access.checkCredentials(request));
    if (denial) c.res = c.json({ ok: false, error: denial.error }, denial.status);
    else await next();
    for (const [name, value] of Object.entries(SECURITY_HEADERS))
      if (!c.res.headers.has(name)) c.res.headers.set(name, value);
  });

  const api = app.basePath("/api/v1");
  const throwBodyTooLarge = (): never => {
    throw createHttpError(413, "the body is over 1 MiB");
  };
  api.post("*", bodyLimit({ maxSize: MAX_BODY_BYTES, onError: throwBodyTooLarge }));
  api.use(rejectUndeclaredInput);
  api.get("*", eventStream.measureReadTime);
  api.get("/stream", eventStream.openStream);
  api.route("/sessions", createSessionRoutes(ctx.home));
  for (const createRoutes of [createWorkflowRoutes, createRunRoutes, createJobRoutes, createTaskRoutes])
    api.route("/", createRoutes(ctx));
  api.get("/agents", (c) => c.json(getAgentOverview(ctx)));
  api.get("/activity", (c) => c.json(getActivity(ctx)));
  app.route("/", createPageRoutes(access));

  app.notFound((c) => c.json({ ok: false, error: `there is no route ${c.req.method} ${c.req.path}` }, 404));
  app.onError((error, c) => {
    const body = { ok: false, error: describeError(error) };
    if (error instanceof HTTPException) return c.json(body, error.status);
    if (error instanceof NotFoundError) return c.json(body, 404);
    if (error instanceof GitmootError) return c.json(body, error.code === "E_USAGE" ? 400 : 409);
    ctx.log("warn", `${c.req.method} ${c.req.path} failed: ${error.stack}`);
    return c.json(body, 500);
  });
  return app;
}
