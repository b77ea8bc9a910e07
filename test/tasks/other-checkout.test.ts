import { expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { createTaskFixture, EDIT_SCRIPT } from "./support.ts";

const WRITE_SCRIPT = `mkdir -p app/deep cache
for path in $(cat paths) "app/job-$GITMOOT_JOB_ID.key"; do echo x >"$path"; done; git add -f .env.local; ${EDIT_SCRIPT}`;
const IGNORED_PATHS = [".env.local", "registered.txt", "notes.txt", "app/deep/a.key", "app/top.txt", "cache/data"];
const PUSHED_PATHS = [".env.example", "root.key", "app/deep/top.txt"];

test.each(["clone", "worktree"])(
  "the ignore rules of a second %s apply to the task, also after its deletion",
  async (kind) => {
    const files = { ".gitignore": "!.env.example\n", paths: [...IGNORED_PATHS, ...PUSHED_PATHS].join("\n") };
    await using fixture = await createTaskFixture(WRITE_SCRIPT, { files });
    const { lab, repo } = fixture;
    const checkout = join(lab.dir, "second");
    await lab.runGit(...(kind === "clone" ? ["clone", repo.url] : ["worktree", "add", "--detach"]), checkout);
    lab.writeFile(join(repo.checkout, ".gitignore"), "!.env.example\nregistered.txt\n");
    lab.writeFile(join(kind === "clone" ? checkout : repo.checkout, ".git/info/exclude"), ".env.*\n");
    lab.writeFile(join(checkout, ".gitignore"), "!.env.example\nnotes.txt\n");
    lab.writeFile(join(checkout, "app/.gitignore"), "*.key\n/top.txt\n");
    lab.writeFile(join(checkout, "cache/.gitignore"), "*\n");
    lab.cwd = checkout;
    const { task, code } = await fixture.runImplement();
    expect(code).toBe(0);

    lab.cwd = repo.checkout;
    rmSync(checkout, { recursive: true });
    expect(await fixture.runImplement("--task", task)).toMatchObject({ code: 0 });
    const pushedPaths = fixture.listFiles(repo.getPull(1).getHeadSha());
    expect(pushedPaths).toEqual(expect.arrayContaining(PUSHED_PATHS));
    expect(pushedPaths.filter((path) => IGNORED_PATHS.includes(path) || path.startsWith("app/job-"))).toEqual([]);
  },
);
