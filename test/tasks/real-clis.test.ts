import { expect, test } from "bun:test";
import { join } from "node:path";
import { buildResultAction } from "../../src/lab/gateway/script.ts";
import { getCliSearchPath } from "../support/clis.ts";
import { createTestLab } from "../support/lab.ts";

test.each(["claude", "codex"])(
  "%s goes from implement, through a fix, to a squash merge, and the checkout is untouched",
  async (runtime) => {
    await using lab = await createTestLab({ path: [getCliSearchPath()], timeoutMs: 150_000 });
    const gateway = await lab.useGateway();
    const repo = await lab.createRepo();
    const implemented = buildResultAction({ decision: "implemented", summary: "Add the greeting" });
    const fileReadAction = { run: "cat greeting.txt" };
    const changeRequestAction = buildResultAction({
      decision: "changes_requested",
      summary: "typo",
      findings: ["helo needs two ls"],
    });
    await gateway.addRules(
      { when: "Action: implement", steps: [{ run: "echo helo >greeting.txt" }, implemented] },
      { when: "round 1 of 3", steps: [{ run: "echo hello >greeting.txt" }, implemented] },
      { when: "Action: review", steps: [fileReadAction, buildResultAction({ decision: "approved", summary: "good" })] },
      { when: "Action: review", steps: [fileReadAction, changeRequestAction], once: true },
    );
    for (const name of ["builder", "critic"])
      await lab.runGitmoot("agent", "subscribe", name, "--runtime", runtime, "--repo", repo.name);
    lab.writeFile(join(repo.checkout, "README.md"), "my own edit\n");
    const checksumCheckout = () => lab.runCommandOrThrow(["sh", "-c", "find . -type f -exec cksum {} + | sort"]);
    const before = await checksumCheckout();
    await lab.startDaemon();

    await lab.runGitmoot("agent", "implement", "builder", "add a greeting", "--background");
    const getTask = async () => (await lab.runGitmootJson("task", "list"))[0];
    await lab.waitUntil("the verdict", async () => /ready_to_merge|blocked|awaiting/.test((await getTask()).state));
    expect(await getTask()).toMatchObject({ state: "ready_to_merge", why: null });
    const reviewToolResults = (await gateway.listRequests("Action: review")).flatMap(({ toolResults }) => toolResults);
    expect(reviewToolResults).toEqual([expect.stringContaining("helo"), expect.stringContaining("hello")]);
    const [fix] = await gateway.listRequests("round 1 of 3");
    expect(fix.prompt).toContain("helo needs two ls");
    expect(fix.text).toContain("echo helo");

    const pr = repo.getPull(1);
    lab.updateConfig({ merge_gate: { min_ci_wait: "0s" } });
    pr.setCheck("ci", "success");
    pr.addComment("/gitmoot merge");
    await lab.waitUntil("the merge", async () => (await getTask()).worktree_path === "");
    expect(pr.data.merged.method).toBe("squash");
    expect(repo.bare.runGit("diff", "--name-only", "main~1", "main").trim()).toBe("greeting.txt");
    expect(repo.bare.readFile("main", "greeting.txt").trim()).toBe("hello");
    expect(await checksumCheckout()).toBe(before);
  },
  300_000,
);
