import { Lab, type LabOptions } from "../../src/lab/lab.ts";
import { binary, root } from "./binary.ts";
import { validateTraffic } from "./openapi.ts";

export { OWNER, TEAMMATE } from "../../src/lab/github/state.ts";
export type { Lab, LabRepo } from "../../src/lab/lab.ts";
export {
  buildCaseScript,
  buildResultScript,
  buildSavePromptScript,
  formatResultJson,
} from "../../src/lab/shell-agent.ts";

// One cache for all labs, or each would compile the source again.
process.env.DENO_DIR = `${root}/node_modules/.cache/deno`;

/**
 * Creates a lab for dist/gitmoot (or `command: onDeno`), with the system's tools on PATH. On teardown, gitmoot's
 * GitHub requests and all responses are validated against GitHub's OpenAPI description.
 *
 *     await using lab = await createTestLab();
 *     const repo = await lab.createRepo();
 *     await lab.subscribeAgent("helper", buildResultScript("all good"));
 *     await lab.startDaemon();
 *     const pr = repo.openPull();
 *     pr.addComment("/gitmoot helper ask why?");
 *     await lab.waitUntil("the answer", () => pr.listReplies().find((text) => text.includes("all good")));
 */
export async function createTestLab(options: LabOptions = {}) {
  const lab = await Lab.create({ command: [binary], path: ["/usr/bin", "/bin"], ...options });
  lab.onStop(() => {
    const problems = validateTraffic(lab.github.requests);
    if (problems.length === 0) return;
    // If the test has failed too, Bun shows neither error.
    console.error(problems.join("\n"));
    throw new Error("traffic with the fake GitHub violates GitHub's OpenAPI description");
  });
  return lab;
}
