import { join } from "node:path";
import { ensureStateDirectory, type Home } from "../platform/home.ts";

export function getDaemonLogPath(home: Home): string {
  return join(ensureStateDirectory(home, "logs"), "daemon.log");
}
