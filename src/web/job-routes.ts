// Routes for jobs, their graphs and their controls. A job id may contain slashes, which a URL encodes as %2F.
import { Hono, type Context as HonoContext } from "hono";
import * as z from "zod/mini";
import { createEnumSchema } from "../config/schema.ts";
import {
  type Attempt,
  type Context,
  cancelJob,
  createOutputReader,
  findJob,
  type Job,
  killTree,
  listAttempts,
  resumeJob,
  retryJob,
} from "../engine/index.ts";
import { JOB_STATES, RESUME_CHOICES } from "../platform/vocabulary.ts";
import {
  createHttpError,
  createQueryIntegerSchema,
  DASHBOARD_ACTOR,
  defineBodyHandler,
  defineQueryHandler,
} from "./request.ts";
import { createStreamingResponse } from "./streaming-response.ts";
import { buildGraphView } from "./views/graph.ts";
import { getJobWithEvents, listEventRows } from "./views/job-detail.ts";
import { getJobPage } from "./views/jobs.ts";
import { readOutputChunk } from "./views/output.ts";
import { createTotalsReader } from "./views/totals.ts";

const optionalString = z.optional(z.string("must be text"));
const limitSchema = z._default(createQueryIntegerSchema(1, 500), 50);
const pageQuery = {
  repo: optionalString,
  state: z.optional(createEnumSchema(JOB_STATES)),
  before: z.optional(createQueryIntegerSchema()),
  limit: limitSchema,
};
const eventQuery = {
  job: optionalString,
  root: optionalString,
  after: z.optional(createQueryIntegerSchema()),
  limit: limitSchema,
};
const logQuery = { attempt: z.optional(createQueryIntegerSchema()) };
const outputQuery = {
  ...logQuery,
  cursor: z.optional(z.string().check(z.regex(/^[\d.]{0,200}$/, "must be the cursor of an earlier response"))),
};
const resumeBody = { choice: createEnumSchema(RESUME_CHOICES), text: optionalString };

export function createJobRoutes(ctx: Context): Hono {
  const readTotals = createTotalsReader(ctx);
  const app = new Hono();

  function getRequestedJob(c: HonoContext): Job {
    const id = c.req.param("id") ?? "";
    const job = findJob(ctx, id);
    if (!job) throw createHttpError(404, `job ${id} not found`);
    return job;
  }

  /** Returns the attempt with the number `attempt`, or the latest one if that is undefined. */
  function findRequestedAttempt(c: HonoContext, attempt: number | undefined): Attempt | undefined {
    return listAttempts(ctx, getRequestedJob(c)).findLast(({ number }) => attempt === undefined || number === attempt);
  }

  app.get("/totals", (c) => c.json(readTotals()));
  app.get(
    "/events",
    defineQueryHandler(eventQuery, (c, query) => c.json({ events: listEventRows(ctx, query) })),
  );
  app.get("/graphs/:id", (c) => c.json(ctx.read(() => buildGraphView(ctx, c.req.param("id")))));
  app.get(
    "/jobs",
    defineQueryHandler(pageQuery, (c, query) => c.json(getJobPage(ctx, query))),
  );
  app.get("/jobs/:id", (c) => c.json(getJobWithEvents(ctx, getRequestedJob(c))));
  app.get(
    "/jobs/:id/output",
    defineQueryHandler(outputQuery, (c, { attempt, cursor }) =>
      c.json(readOutputChunk(ctx, findRequestedAttempt(c, attempt), cursor)),
    ),
  );
  app.get(
    "/jobs/:id/log",
    defineQueryHandler(logQuery, (c, query) => {
      const attempt = findRequestedAttempt(c, query.attempt);
      return attempt
        ? createStreamingResponse(createOutputReader(ctx, attempt)(), "text/plain; charset=utf-8")
        : c.text("");
    }),
  );

  app.post("/jobs/:id/retry", (c) =>
    c.json({ ok: true, state: retryJob(ctx, getRequestedJob(c).id, DASHBOARD_ACTOR).state }),
  );
  app.post("/jobs/:id/cancel", (c) =>
    c.json({ ok: true, state: cancelJob(ctx, getRequestedJob(c).id, DASHBOARD_ACTOR).state }),
  );
  app.post("/jobs/:id/kill", (c) =>
    c.json({ ok: true, cancelled: killTree(ctx, getRequestedJob(c).rootId, DASHBOARD_ACTOR) }),
  );
  app.post(
    "/jobs/:id/resume",
    defineBodyHandler(resumeBody, (c, { choice, text }) =>
      c.json({ ok: true, resumed: resumeJob(ctx, getRequestedJob(c).id, choice, DASHBOARD_ACTOR, text) }),
    ),
  );
  return app;
}
