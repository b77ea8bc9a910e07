import { Hono, type Context as HonoContext } from "hono";
import * as z from "zod/mini";
import { getTaskView, listMerges, listTaskEvents, listTasks, type TaskView } from "../app/views/tasks.ts";
import { createIntegerSchema } from "../config/schema.ts";
import type { FeatureContext } from "../features/context.ts";
import { dismissTask, requestMerge } from "../features/tasks/requests.ts";
import { pushTask, retryTask, retryTaskAgents } from "../features/tasks/retry.ts";
import { describeError, GitmootError } from "../platform/errors.ts";
import { getRepo } from "../repos/registry.ts";
import {
  createHttpError,
  createQueryIntegerSchema,
  DASHBOARD_ACTOR,
  DASHBOARD_ORIGIN,
  defineBodyHandler,
  defineQueryHandler,
} from "./request.ts";
import { addPullUrl } from "./views/tasks.ts";

const requiredString = z.string("is required, as a string");
const taskQuery = { repo: z.optional(requiredString), limit: z._default(createQueryIntegerSchema(1, 500), 100) };
const mergeBody = { repo: requiredString, pull_request: createIntegerSchema(1, 2 ** 31), head_sha: requiredString };

export function createTaskRoutes(ctx: FeatureContext): Hono {
  const app = new Hono();

  function getRequestedTask(c: HonoContext): TaskView {
    try {
      return getTaskView(ctx, c.req.param("id") ?? "");
    } catch (error) {
      throw createHttpError(404, describeError(error));
    }
  }

  app.get(
    "/tasks",
    defineQueryHandler(taskQuery, (c, query) =>
      c.json({
        tasks: listTasks(ctx, query)
          .map((item) => addPullUrl(ctx.forge, item))
          .reverse(),
      }),
    ),
  );
  app.get("/tasks/:id", (c) => {
    const task = getRequestedTask(c);
    return c.json({ task: addPullUrl(ctx.forge, task), events: listTaskEvents(ctx, task.id) });
  });
  for (const [name, resumeTask] of Object.entries({
    retry: retryTask,
    "retry-agent": retryTaskAgents,
    push: pushTask,
  })) {
    app.post(`/tasks/:id/${name}`, async (c) =>
      c.json({ ok: true, job: (await resumeTask(ctx, getRequestedTask(c).id, DASHBOARD_ORIGIN)).id }),
    );
  }
  app.post("/tasks/:id/dismiss", (c) => {
    dismissTask(ctx, getRequestedTask(c).id, DASHBOARD_ACTOR, false);
    return c.json({ ok: true });
  });

  app.get("/merges", (c) => c.json({ merges: listMerges(ctx).map((item) => addPullUrl(ctx.forge, item)) }));
  app.post(
    "/merges",
    defineBodyHandler(mergeBody, async (c, body) => {
      const repo = getRepo(ctx, body.repo).name;
      const [pull, login] = await Promise.all([
        ctx.forge.getPull(repo, body.pull_request),
        ctx.forge.getOwnLogin(repo),
      ]);
      if (!login)
        throw new GitmootError("the token has no user to request the merge as", "comment /gitmoot merge instead");
      // The user approved only the commit that the page displayed, which is `head_sha`.
      if (pull.head.sha !== body.head_sha)
        throw createHttpError(
          409,
          `#${pull.number} has new commits: its head is ${pull.head.sha}, not ${body.head_sha}; review them, and retry`,
        );
      requestMerge(ctx, { repo, pull, requestedBy: login });
      return c.json({ ok: true });
    }),
  );
  return app;
}
