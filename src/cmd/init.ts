import { existsSync } from "node:fs";
import starter from "../config/starter.toml" with { type: "text" };
import { openStore } from "../db/store.ts";
import { writeAtomically } from "../platform/files.ts";
import { ensureStateDirectory, type Home } from "../platform/home.ts";
import { defineCommand, jsonFlag } from "./define.ts";
import { printJson, printLines } from "./output.ts";

export function initHome(home: Home): void {
  openStore(home).close();
  ensureStateDirectory(home, "logs");
  if (!existsSync(home.config)) writeAtomically(home.config, starter);
}

export default defineCommand({
  description: "Create the home: its store, and a commented config.toml",
  examples: ["gitmoot init", "gitmoot init --home /srv/agents"],
  args: { json: jsonFlag },
  run({ json }, home) {
    initHome(home);
    if (json) printJson({ dir: home.dir, config: home.config });
    else printLines(`initialized Gitmoot at ${home.dir}`);
  },
});
