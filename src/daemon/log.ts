import { copyFileSync, statSync, truncateSync, writeSync } from "node:fs";
import { createConsola } from "consola/core";
import type { Context } from "../engine/index.ts";
import { redactSecrets } from "../platform/redact.ts";
import { stripControlCharacters } from "../platform/text.ts";

const MAX_LOG_BYTES = 5 << 20;

/** Writes timestamped lines to stdout, which `daemon start` redirects to the log file. Repeated lines are collapsed. */
export function createLog(): Context["log"] {
  const consola = createConsola({
    level: 3,
    reporters: [
      {
        log({ date, type, args }) {
          const text = stripControlCharacters(args.join(" "));
          try {
            writeSync(1, `${date.toISOString()} ${type} ${type === "info" ? text : redactSecrets(text)}\n`);
          } catch {
            // A failed log write, for example on a full disk, must not crash the daemon.
          }
        },
      },
    ],
  });
  return (level, message) => consola[level](message);
}

/** Copies and truncates instead of renaming, because the file is open as the daemon's stdout. */
export function rotateLog(path: string): void {
  if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) < MAX_LOG_BYTES) return;
  copyFileSync(path, `${path}.1`);
  truncateSync(path);
}
