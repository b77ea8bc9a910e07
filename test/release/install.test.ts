// Tests each installation method, outside the checkout.
import { expect, test } from "bun:test";
import { appendFileSync, cpSync, existsSync, readdirSync } from "node:fs";
import { root } from "../support/binary.ts";
import { createTestLab } from "../support/lab.ts";

const BUILD_TIMEOUT_MS = 600_000;

/** Runs `argv` with the host's environment variables, which npm and the build require, and returns its stdout. */
async function runWithHostEnv(argv, cwd, env = {}) {
  const hostEnvEntries = Object.entries(process.env).filter(
    ([name]) => !/^npm_(package|lifecycle|config_local_prefix)/.test(name),
  );
  const child = Bun.spawn(argv, { cwd, env: { ...Object.fromEntries(hostEnvEntries), ...env }, stderr: "pipe" });
  const [stdout, stderr, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  if (code !== 0) throw new Error(`${argv.join(" ")} exited with ${code}:\n${stdout}${stderr}`);
  return stdout.trim();
}

async function expectSmokeToPass(lab, gitmoot) {
  const { overall, summary } = JSON.parse(
    await lab.runCommandOrThrow([gitmoot, "smoke", "all", "--tiers", "0,D", "--json"]),
  );
  expect(overall).toBe("PASS");
  expect(summary.PASS).toBeGreaterThanOrEqual(14);
}

const packageSourceBuilders = {
  "npm pack's tarball": async (lab) =>
    lab.resolvePath(await runWithHostEnv(["npm", "pack", "--silent", "--pack-destination", lab.dir], root)),
  "a git URL": async (lab) => {
    for (const file of (await runWithHostEnv(["git", "ls-files", "-co", "--exclude-standard"], root)).split("\n")) {
      if (existsSync(`${root}/${file}`)) cpSync(`${root}/${file}`, lab.resolvePath("source", file));
    }
    await lab.runCommandOrThrow(["sh", "-c", "git init -q && git add -A && git commit -qm source"], {
      cwd: lab.resolvePath("source"),
    });
    return `git+file://${lab.resolvePath("source")}`;
  },
};

test.each(Object.keys(packageSourceBuilders))(
  "installed with npm from %s, it builds itself once and passes smoke",
  async (source) => {
    await using lab = await createTestLab({ timeoutMs: BUILD_TIMEOUT_MS });
    await runWithHostEnv(
      [
        "npm",
        "install",
        "--global",
        "--prefer-offline",
        "--prefix",
        lab.resolvePath("prefix"),
        await packageSourceBuilders[source](lab),
      ],
      lab.dir,
    );
    const gitmoot = lab.resolvePath("prefix/bin/gitmoot");
    expect(await runWithHostEnv([gitmoot, "version"], lab.dir)).toStartWith("gitmoot ");
    expect(await lab.runCommand([gitmoot, "version"])).toMatchObject({ code: 0, stderr: "" });
    await expectSmokeToPass(lab, gitmoot);
  },
  BUILD_TIMEOUT_MS,
);

test(
  "the install script installs a release only if it matches its checksum",
  async () => {
    await using lab = await createTestLab({ timeoutMs: BUILD_TIMEOUT_MS });
    const target = `${process.platform}-${process.arch}`;
    await runWithHostEnv([process.execPath, "scripts/release.ts", target], root, {
      RELEASE_DIR: lab.resolvePath("release"),
    });
    const runInstallScript = (dir) =>
      lab.runCommand(["sh", lab.resolvePath("release/install.sh")], {
        env: { GITMOOT_RELEASE_URL: `file://${lab.resolvePath("release")}`, GITMOOT_INSTALL_DIR: lab.resolvePath(dir) },
      });
    expect(await runInstallScript("good")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("installed gitmoot"),
    });
    expect(readdirSync(lab.resolvePath("good"))).toEqual(["gitmoot"]);
    await expectSmokeToPass(lab, lab.resolvePath("good/gitmoot"));

    appendFileSync(lab.resolvePath(`release/gitmoot-${target}.gz`), "tampered");
    expect(await runInstallScript("bad")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("does not match its checksum"),
    });
    expect(readdirSync(lab.resolvePath("bad"))).toEqual([]);
  },
  BUILD_TIMEOUT_MS,
);
