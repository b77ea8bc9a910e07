import { expect, test } from "bun:test";
import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { parse } from "yaml";
import { buildCommentJson } from "../../src/lab/github/json.ts";
import { root } from "../support/binary.ts";
import { buildResultScript, createTestLab } from "../support/lab.ts";

/** Refuses a change to a workflow file with the words that GitHub uses for the token of Actions. */
const WORKFLOW_PERMISSION_HOOK = `#!/bin/sh
read old new ref
file=$(git diff --name-only $old $new -- .github/workflows | head -1)
[ -z "$file" ] && exit
echo "refusing to allow a GitHub App to create or update workflow \\\`$file\\\` without \\\`workflows\\\` permission"
exit 1
`;

test("a change to a workflow file that GitHub refuses is named, and is kept as a patch without secrets", async () => {
  await using lab = await createTestLab();
  const secret = `ghp_${"aB3x".repeat(9)}`;
  const session = `mkdir -p .github/workflows; echo 'on: push' >.github/workflows/test.yml; printf '\\0\\377' >data.bin
    printf 'first\\n\\n+plus\\n%s\\n' ${secret} >>README.md; ${buildResultScript({ decision: "implemented", summary: "Add CI" })}`;
  const config = {
    agents: { builder: { runtime: "shell", session, capabilities: ["implement"] } },
    repos: { "acme/app": { setup: "echo hunter2 >.env" } },
  };
  const repo = await lab.createRepo("acme/app", {
    files: { "README.md": "app\n", ".github/gitmoot.toml": stringify(config) },
  });
  const pr = repo.openPull();
  lab.writeFile(join(repo.bare.dir, "hooks/pre-receive"), WORKFLOW_PERMISSION_HOOK);
  const comment = buildCommentJson(repo, pr.addComment("/gitmoot builder implement add CI"));
  const event = { action: "created", repository: { full_name: repo.name, clone_url: repo.url }, issue: {}, comment };
  const env = {
    GITHUB_EVENT_PATH: lab.writeFile("event.json", JSON.stringify(event)),
    GITHUB_OUTPUT: lab.resolvePath("output"),
    GITHUB_STEP_SUMMARY: lab.resolvePath("summary.md"),
    GITHUB_RUN_ID: "42",
    RUNNER_TEMP: lab.resolvePath("runner"),
  };
  mkdirSync(env.RUNNER_TEMP);
  expect((await lab.runCommand(["gitmoot", "ci"], { env })).code).toBe(1);

  const replies = pr.listReplies().join("\n");
  expect(replies).toContain("it changes the workflow file .github/workflows/test.yml");
  expect(replies).not.toContain("task retry");
  const [, artifactName, applyCommand] = /`gh run download 42 --name (\S+) && (.*?)`/.exec(replies);
  const directory = /^patches=(.*)$/m.exec(lab.readFile("output"))[1];
  const [fileName] = readdirSync(directory);
  const patch = lab.readFile(join(directory, fileName));
  expect(lab.readFile("summary.md")).toContain(patch);
  expect(patch).not.toMatch(/ghp_|hunter2/);

  await lab.runGit("fetch", "-q");
  await lab.runGit("checkout", "-q", pr.getHeadSha());
  lab.writeFile(join(lab.cwd, fileName), patch);
  await lab.runCommandOrThrow(["sh", "-c", applyCommand]);
  expect(await lab.runGit("diff", "--cached", "--name-only")).toBe(".github/workflows/test.yml\nREADME.md\ndata.bin");
  expect(lab.readFile(join(lab.cwd, "README.md"))).toBe("app\nfirst\n\n+plus\n[REDACTED]\n");

  const { steps } = parse(readFileSync(join(root, "action.yml"), "utf8")).runs;
  const output = `steps.${steps.find(({ run }) => run?.includes(" ci ")).id}.outputs.patches`;
  expect(steps.at(-1)).toMatchObject({
    if: `always() && ${output}`,
    with: { name: artifactName, path: expect.stringContaining(output) },
  });
});
