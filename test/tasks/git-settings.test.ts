import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { findHostProgram, installProgram } from "../../src/lab/environment.ts";
import { findExecutable } from "../../src/platform/exec.ts";
import { createTaskFixture, EDIT_SCRIPT, IMPLEMENTED_SCRIPT } from "./support.ts";

test("commits and merges are signed as the checkout's are, also after a hook", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  installProgram(lab.dir, "ssh-keygen", findHostProgram("ssh-keygen"));
  const key = lab.resolvePath("key");
  await lab.runCommandOrThrow(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key]);
  const signers = lab.writeFile("signers", `owner@lab.invalid ${lab.readFile("key.pub")}`);
  const settings = { "gpg.format": "ssh", "user.signingkey": key, "commit.gpgsign": "true" };
  for (const entry of Object.entries(settings)) await lab.runGit("config", ...entry);
  lab.writeFile(join(repo.checkout, ".git/hooks/pre-commit"), "#!/bin/sh\n");
  const pr = repo.openPull();
  lab.github.injectFault({ match: /GET .*reviews$/, before: () => pr.push({ "theirs.txt": "x" }) });
  await lab.runGitmoot("task", "retry", (await fixture.runImplement("--pr", "1")).task);
  const log = ["log", "-2", "--first-parent", "--format=%G? %s", pr.getHeadSha()];
  expect(await lab.runGit("-C", repo.bare.dir, "-c", `gpg.ssh.allowedSignersFile=${signers}`, ...log)).toMatch(
    /^G Merge \w+\nG Add the feature$/,
  );
});

test.skipIf(!findExecutable("git-lfs")).each(["--global", "--local"])(
  "Git LFS files reach the remote (%s)",
  async (scope) => {
    await using fixture = await createTaskFixture(EDIT_SCRIPT);
    const { lab, repo } = fixture;
    installProgram(lab.dir, "git-lfs", findHostProgram("git-lfs"));
    await lab.runGit("remote", "set-url", "origin", `file://${repo.bare.dir}`);
    await lab.runGit("lfs", "install", ...(scope === "--local" ? [scope] : []));
    await lab.runGit("lfs", "track", "*.bin");
    // The clone never fetches the older version.
    for (const version of ["older", "old"]) {
      await lab.runCommandOrThrow([
        "sh",
        "-c",
        `echo ${version} >old.bin && git add -A && git commit -qm Large && git push -q`,
      ]);
    }
    await lab.subscribeAgent("builder", `cat old.bin >new.bin; echo new >>new.bin; ${IMPLEMENTED_SCRIPT}`);
    expect(await fixture.runImplement("--repo", repo.name)).toMatchObject({ code: 0 });
    const head = repo.getPull(1).getHeadSha();
    expect(repo.bare.runGit("diff", "--name-only", "main", head).trim()).toBe("new.bin");
    const oid = new Bun.CryptoHasher("sha256").update("old\nnew\n").digest("hex");
    expect(repo.bare.readFile(head, "new.bin")).toContain(oid);
    expect(existsSync(join(repo.bare.dir, "lfs/objects", oid.slice(0, 2), oid.slice(2, 4), oid))).toBe(true);
  },
);
