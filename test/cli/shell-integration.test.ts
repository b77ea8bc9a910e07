import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { isRunning } from "../support/jobs.ts";
import { createTestLab } from "../support/lab.ts";

test("bash and fish complete commands, flags and their values", async () => {
  await using lab = await createTestLab();
  const completeInBash = (line) =>
    lab.runCommandOrThrow([
      "bash",
      "-c",
      `eval "$(gitmoot completion bash)"; COMP_WORDS=(${line}); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _gitmoot; echo $COMPREPLY`,
    ]);
  const completeInFish = async (line) =>
    (await lab.runCommandOrThrow(["fish", "-c", `gitmoot completion fish | source; complete -C '${line}'`])).split(
      "\t",
    )[0];
  for (const completeLine of [completeInBash, completeInFish]) {
    expect(await completeLine("gitmoot orch")).toBe("orchestrate");
    expect(await completeLine("gitmoot --home x agent type se")).toBe("set");
    expect(await completeLine("gitmoot agent ask a --backg")).toBe("--background");
    expect(await completeLine("gitmoot job list --state blo")).toBe("blocked");
  }
  expect(
    await lab.runCommandOrThrow([
      "zsh",
      "-fc",
      'autoload -U compinit; compinit -u; eval "$(gitmoot completion zsh)"; echo $_comps[gitmoot]',
    ]),
  ).toContain("_gitmoot");
});

test("daemon install writes a unit with KillMode=process and no token, and stops the daemon only on success", async () => {
  await using lab = await createTestLab();
  lab.writeFile(
    "bin/systemctl",
    `#!/bin/sh\necho "$@" >>${lab.resolvePath("calls")}\ntest -e ${lab.resolvePath("bus")} || { echo no bus >&2; exit 1; }\n`,
  );
  await lab.startDaemon();
  expect(await lab.tryGitmoot("daemon", "install")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/no bus\nnext: systemctl --user/),
  });
  const { pid } = await lab.runGitmootJson("daemon", "status");
  expect(isRunning(pid)).toBe(true);

  lab.writeFile("bus", "");
  const [, path] = /wrote (.*)/.exec(await lab.runGitmoot("daemon", "install"));
  expect(isRunning(pid)).toBe(false);
  expect(lab.readFile("calls")).toMatch(/--user enable --now gitmoot-\w+\.service\n$/);
  expect(lab.readFile(path)).toContain(`"--home" "${lab.home.base}" "daemon" "run"`);
  expect(lab.readFile(path)).toContain("KillMode=process");
  expect(lab.readFile(path)).not.toContain(lab.env.GH_TOKEN);
  await lab.runGitmoot("daemon", "uninstall");
  expect(existsSync(path)).toBe(false);
});

test("the launchd agent is a property list that escapes XML characters in paths", async () => {
  await using lab = await createTestLab();
  const home = lab.resolvePath("a & <b>");
  const input = await lab.runGitmoot("daemon", "install", "--manager", "launchd", "--print", "--home", home);
  const plistToJsonScript = "import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.stdin.buffer.read())))";
  const plist = JSON.parse(await lab.runCommandOrThrow(["python3", "-c", plistToJsonScript], { input }));
  expect(plist).toMatchObject({
    AbandonProcessGroup: true,
    ProgramArguments: [...lab.command, "--home", home, "daemon", "run"],
  });
});
