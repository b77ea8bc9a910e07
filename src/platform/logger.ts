import { type ConsolaInstance, createConsola, LogLevels } from "consola/core";

let logger: ConsolaInstance | undefined;

/** Returns the logger of a foreground command. It prints warnings and errors to stderr, and discards other levels. */
export function getLogger(): ConsolaInstance {
  logger ??= createConsola({
    level: LogLevels.warn,
    // By default consola buffers repeated messages behind a timer, and `process.exit` would discard them.
    throttle: 0,
    // Scripts read stderr, and consola's own reporters add badges and vary with the environment.
    reporters: [{ log: ({ type, args }) => console[type === "warn" ? "warn" : "error"](...args) }],
  });
  return logger;
}
