import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { saveAgent } from "../../src/agents/registry.ts";
import { openContext } from "../../src/app/context.ts";
import { resolveHome } from "../../src/platform/home.ts";

/** Opens a store in a temporary home, in this process, with the shell agents `a` and `b` on acme/app. */
export function createTempContext() {
  const home = resolveHome(mkdtempSync(join(tmpdir(), "gm-store-")));
  const ctx = openContext(home);
  ctx.db.run("pragma synchronous = off");
  for (const name of ["a", "b"]) {
    const unset = { template: null, model: null, effort: null, passEnv: [] };
    const capabilities = ["ask", "review", "implement"];
    saveAgent(ctx, {
      name,
      runtime: "shell",
      role: "agent",
      session: "true",
      policy: "auto",
      capabilities,
      repos: ["acme/app"],
      ...unset,
    });
  }
  return Object.assign(ctx, {
    [Symbol.dispose]() {
      ctx.close();
      rmSync(home.base, { recursive: true });
    },
  });
}

/** Opens the database of `lab` directly, for state that no command reads or writes. */
export function openRawStore(lab) {
  const db = new DatabaseSync(join(lab.home.dir, "state.db"));
  db.exec("pragma busy_timeout = 60000");
  return db;
}
