// Routes that open a repo, and start, restart, stop and read runs. The server that mounts these checks the token,
// the Host, the Origin and the body's size.

import { Hono } from "hono";
import * as z from "zod/mini";
import { startWork } from "../app/start-work.ts";
import { listRecentRepos, openRepo } from "../app/views/checkouts.ts";
import { getRunView } from "../app/views/runs.ts";
import { createEnumSchema } from "../config/schema.ts";
import { killTree } from "../engine/index.ts";
import type { FeatureContext } from "../features/context.ts";
import { ConflictError, getRun, NotFoundError } from "../features/workflows/lookup.ts";
import { type RunStartOptions, restartRun } from "../features/workflows/start.ts";
import { describeError, GitmootError } from "../platform/errors.ts";
import { chooseDirectory, completePath, findChooserCommand, resolveAbsolutePath } from "./directory-picker.ts";
import { DASHBOARD_ACTOR, DASHBOARD_ORIGIN, defineBodyHandler } from "./request.ts";

export type { DefinitionSummary, OpenedRepo, RecentRepo } from "../app/views/checkouts.ts";
export type { DirectoryMatch } from "./directory-picker.ts";

const requiredString = z
  .string("is required, as a string")
  .check(z.maxLength(4096, "is too long"), z.regex(/^[^\0]*$/, "must not hold a NUL character"));
const workerFields = { agent: z.nullish(requiredString), runtime: z.nullish(requiredString) };
const paramsSchema = z.nullish(z.record(z.string(), z.unknown(), "must be an object"));

const startBody = { repo: requiredString, def: requiredString, params: paramsSchema, ...workerFields };
const restartBody = { session: requiredString, mode: createEnumSchema(["resume", "scratch"]), ...workerFields };

/** `warnings` is a documented field, and is always empty: an invalid definition is an error. */
function buildStartResponse(runId: string): { ok: true; session: string; warnings: string[] } {
  return { ok: true, session: runId, warnings: [] };
}

function buildLaunchOptions({ agent, runtime }: { agent?: string | null; runtime?: string | null }): RunStartOptions {
  return { worker: { agent: agent || undefined, runtime: runtime || undefined }, origin: DASHBOARD_ORIGIN };
}

/** To be mounted at /api/v1. An error is `{ok:false,error}` with 400, or 404 for an unknown run, or 409 as noted. */
export function createWorkflowRoutes(ctx: FeatureContext): Hono {
  const app = new Hono();

  // {path} → {ok, ...OpenedRepo}
  app.post(
    "/repos/open",
    defineBodyHandler({ path: requiredString }, async (c, { path }) => {
      return c.json({ ok: true, ...(await openRepo(ctx, resolveAbsolutePath(path))) });
    }),
  );

  // → {repos: RecentRepo[], chooser}, where `chooser` says whether repos/pick can show a dialog
  app.get("/repos", async (c) =>
    c.json({ repos: await listRecentRepos(ctx), chooser: findChooserCommand() !== undefined }),
  );

  // {} → {ok, path}: opens the native directory chooser; `path` is null if it was closed. 400 without a display.
  // {path} → {ok, matches: DirectoryMatch[]}: completes a partial path, and shows no dialog.
  app.post(
    "/repos/pick",
    defineBodyHandler({ path: z.optional(requiredString) }, async (c, { path }) => {
      if (path === undefined) return c.json({ ok: true, path: await chooseDirectory() });
      return c.json({ ok: true, matches: await completePath(path) });
    }),
  );

  // {repo, def, params?, agent?, runtime?} → {ok, session, warnings}. 409 for uncommitted changes or another run.
  app.post(
    "/jobs/start",
    defineBodyHandler(startBody, async (c, body) => {
      const subject = { kind: "checkout", dir: resolveAbsolutePath(body.repo) } as const;
      const request = { subject, definition: body.def, params: body.params ?? {} };
      const { id } = await startWork(ctx, { kind: "workflow", ...request, ...buildLaunchOptions(body) });
      return c.json(buildStartResponse(id));
    }),
  );

  // {session, mode: "resume"|"scratch", agent?, runtime?} → {ok, session, warnings}, with a new id. 409 as for a start.
  app.post(
    "/jobs/restart",
    defineBodyHandler(restartBody, async (c, body) => {
      const { id } = await restartRun(ctx, body.session, body.mode, buildLaunchOptions(body));
      return c.json(buildStartResponse(id));
    }),
  );

  // {session} → {ok, session, state}. Has no effect on a run that has ended.
  app.post(
    "/jobs/stop",
    defineBodyHandler({ session: requiredString }, (c, { session: runId }) => {
      killTree(ctx, getRun(ctx, runId).id, DASHBOARD_ACTOR);
      return c.json({ ok: true, session: runId, state: getRun(ctx, runId).state });
    }),
  );

  // → RunView
  app.get("/runs/:id", (c) => c.json(getRunView(ctx, c.req.param("id"))));

  app.onError((error, c) => {
    if (!(error instanceof GitmootError)) throw error;
    const status = error instanceof NotFoundError ? 404 : error instanceof ConflictError ? 409 : 400;
    return c.json({ ok: false, error: describeError(error) }, status);
  });
  return app;
}
