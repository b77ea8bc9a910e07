// Routes for the list of runs, their steps' commits and artifacts, and exports.
import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import { Hono, type Context as HonoContext } from "hono";
import * as z from "zod/mini";
import { type Artifact, findArtifact, getStepCommits, listRuns } from "../app/views/runs.ts";
import type { Context } from "../engine/index.ts";
import { exportGraph } from "./export.ts";
import { createQueryIntegerSchema, defineQueryHandler } from "./request.ts";
import { readArtifactPreview } from "./views/artifact.ts";

const runQuery = { limit: z._default(createQueryIntegerSchema(1, 500), 50) };

/** Forces a download, because a file that an agent wrote must never be rendered as a page of this origin. */
function buildDownloadHeaders(name: string): Record<string, string> {
  return {
    "content-type": "application/octet-stream",
    "content-disposition": `attachment; filename="${name.replace(/[^\w.-]/g, "_")}"`,
  };
}

export function createRunRoutes(ctx: Context): Hono {
  const app = new Hono();
  const getRequestedArtifact = (c: HonoContext): Artifact => {
    const { id = "", step = "", name = "" } = c.req.param();
    return findArtifact(ctx, id, step, name);
  };

  app.get(
    "/runs",
    defineQueryHandler(runQuery, (c, query) => c.json({ runs: listRuns(ctx, query) })),
  );
  app.get("/runs/:id/steps/:step/commits", async (c) =>
    c.json(await getStepCommits(ctx, c.req.param("id"), c.req.param("step"))),
  );
  app.get("/runs/:id/steps/:step/artifacts/:name", (c) => {
    const { path, name } = getRequestedArtifact(c);
    return c.body(Readable.toWeb(createReadStream(path)) as unknown as ReadableStream, 200, buildDownloadHeaders(name));
  });
  app.get("/runs/:id/steps/:step/artifacts/:name/preview", (c) => c.json(readArtifactPreview(getRequestedArtifact(c))));
  app.get("/graphs/:id/export", async (c) => {
    const id = c.req.param("id");
    return c.body(await exportGraph(ctx, id), 200, buildDownloadHeaders(`${id}.html`));
  });
  return app;
}
