// Routes for PTY sessions. The server that mounts these checks the token, the Host and the Origin.
import { type Context, Hono } from "hono";
import { HTTPException } from "hono/http-exception";
import * as z from "zod/mini";
import { getAgentLaunchOptions } from "../app/agent-sessions.ts";
import { describeError, GitmootError } from "../platform/errors.ts";
import type { Home } from "../platform/home.ts";
import { restartSession, resumeSession } from "../pty/client/launch.ts";
import {
  describeSession,
  dismissSession,
  findSession,
  killSession,
  listSessions,
  SessionNotFoundError,
} from "../pty/client/sessions.ts";
import { exportSession, tailText } from "../pty/client/text.ts";
import type { SessionRecord } from "../pty/storage/record.ts";
import { defineQueryHandler } from "./request.ts";
import { createStreamingResponse } from "./streaming-response.ts";

const tailQuery = {
  lines: z._default(z.string().check(z.regex(/^(\d{1,9}|all)$/, 'must be a whole number or "all"')), "100"),
};

/** To be mounted at /api/v1/sessions. */
export function createSessionRoutes(home: Home): Hono {
  const getRequestedSession = (c: Context): Promise<SessionRecord> => findSession(home, c.req.param("id") ?? "");
  const app = new Hono();

  app.get("/", async (c) => c.json({ sessions: (await listSessions(home)).map(describeSession) }));
  app.get("/:id", async (c) => c.json(describeSession(await getRequestedSession(c))));
  app.get(
    "/:id/tail",
    defineQueryHandler(tailQuery, async (c, { lines }) => {
      const lineCount = lines === "all" ? Number.POSITIVE_INFINITY : Number(lines);
      return createStreamingResponse(
        tailText(home, (await getRequestedSession(c)).id, lineCount),
        "text/plain; charset=utf-8",
      );
    }),
  );
  app.get("/:id/cast", async (c) =>
    createStreamingResponse(exportSession(home, await getRequestedSession(c)), "application/x-asciicast"),
  );

  for (const [name, relaunchSession] of Object.entries({ resume: resumeSession, restart: restartSession })) {
    app.post(`/:id/${name}`, async (c) => {
      const record = await getRequestedSession(c);
      const session = describeSession(await relaunchSession(home, record.id, getAgentLaunchOptions(home, record)));
      return c.json({ ok: true, session });
    });
  }
  app.post("/:id/kill", async (c) => {
    const session = describeSession(await killSession(home, (await getRequestedSession(c)).id));
    return c.json({ ok: true, session });
  });
  app.post("/:id/dismiss", async (c) => {
    await dismissSession(home, (await getRequestedSession(c)).id);
    return c.json({ ok: true });
  });

  app.onError((error, c) => {
    if (error instanceof HTTPException) return c.json({ ok: false, error: error.message }, error.status);
    if (!(error instanceof GitmootError)) throw error;
    return c.json({ ok: false, error: describeError(error) }, error instanceof SessionNotFoundError ? 404 : 409);
  });
  return app;
}
