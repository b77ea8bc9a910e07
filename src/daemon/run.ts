// The daemon's startup and shutdown. It may be killed at any point: no state depends on the shutdown steps.

import { openContext } from "../app/context.ts";
import type { DaemonFlags, DaemonStatus } from "../app/daemon-client.ts";
import { type DaemonSettings, startEngine } from "../engine/index.ts";
import { startIngress } from "../ingress/service.ts";
import { describeError, GitmootError } from "../platform/errors.ts";
import { tryAcquireFileLock } from "../platform/file-lock.ts";
import { getDaemonLockPath, type Home } from "../platform/home.ts";
import { version } from "../platform/self.ts";
import { pollUntil } from "../platform/wait.ts";
import { startWebServer } from "../web/listen.ts";
import { serveControl } from "./control-server.ts";
import { recordDaemon, takeServiceFlags } from "./lifecycle.ts";
import { createLog } from "./log.ts";
import { startMaintenance } from "./maintenance.ts";
import { loadServiceEnv, SERVICE_VARIABLE } from "./service-environment.ts";

/** A blocked write blocks the event loop, so the daemon uses a shorter busy timeout than a command, and retries. */
const BUSY_TIMEOUT_MS = 2000;

function readPortFromEnvironment(): number | undefined {
  const text = process.env.GITMOOT_DAEMON_PORT?.trim();
  if (!text) return undefined;
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new GitmootError(`GITMOOT_DAEMON_PORT "${text}" is not a port`, "use a whole number from 0 to 65535");
}

/** Runs the daemon. Resolves after a `stop` request, SIGTERM or SIGINT. */
export async function runDaemon(home: Home, initialFlags: DaemonFlags): Promise<void> {
  loadServiceEnv(home);
  const isService = SERVICE_VARIABLE in process.env;
  // A command that a job runs must not consider itself the service.
  delete process.env[SERVICE_VARIABLE];
  const log = createLog();
  const ctx = openContext(home, { log, busyTimeoutMs: BUSY_TIMEOUT_MS });
  // Throws if the config is invalid: at startup there is no last valid config to fall back on.
  ctx.config();
  // A command that checks whether a daemon is running holds the lock briefly.
  const unlock = await pollUntil(() => tryAcquireFileLock(getDaemonLockPath(home)), { timeoutMs: 200 });
  if (!unlock) throw new GitmootError("a daemon is already running for this home", "gitmoot daemon status shows it");
  const logError = (error: unknown): void =>
    log("warn", error instanceof GitmootError ? describeError(error) : String((error as Error)?.stack ?? error));
  process.on("unhandledRejection", logError).on("uncaughtException", logError);

  const flags = { ...(isService && takeServiceFlags(home)), ...initialFlags };
  recordDaemon(home, flags);
  const getSettings = (): DaemonSettings => {
    const { poll, workers } = ctx.config().daemon;
    return {
      pollIntervalMs: flags.poll ?? poll,
      workers: flags.workers ?? workers,
      repo: flags.repo ?? undefined,
      watchIssues: flags.watchIssues ?? false,
    };
  };
  const stopped = Promise.withResolvers<void>();
  process.on("SIGTERM", () => stopped.resolve()).on("SIGINT", () => stopped.resolve());
  let web = await startWebServer(ctx, flags.port ?? readPortFromEnvironment() ?? ctx.config().daemon.port);
  const engine = await startEngine(ctx, { kind: "daemon", getSettings }, () => true);
  const stopIngress = startIngress(ctx, getSettings);

  const closeControl = await serveControl(ctx, async (request): Promise<DaemonStatus> => {
    if (request.op === "configure") {
      const { port } = request.flags;
      if (port && port !== web.port) {
        // Bind the new port first, so that nothing changes if it is in use.
        const previousServer = web;
        web = await startWebServer(ctx, port);
        previousServer.close();
      }
      Object.assign(flags, request.flags);
      recordDaemon(home, flags);
      ctx.notifyExternalChange();
    } else if (request.op === "stop") {
      stopIngress();
      engine.stop();
      // Exit only after the response has been written.
      setImmediate(stopped.resolve);
    }
    const { workers, pollIntervalMs } = getSettings();
    return {
      pid: process.pid,
      version,
      flags,
      workers,
      poll: pollIntervalMs,
      running: engine.getRunningCount(),
      url: web.url,
    };
  });
  log("info", `gitmoot ${version} started, pid ${process.pid}, listening on ${web.url}`);
  startMaintenance(ctx, logError);

  await stopped.promise;
  stopIngress();
  engine.stop();
  closeControl();
  log("info", "stopped");
}
