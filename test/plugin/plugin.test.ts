import { expect, test } from "bun:test";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseCommandLine } from "../../src/cmd/args.ts";
import { rootCommand as commands } from "../../src/cmd/root.ts";
import { parseResult } from "../../src/engine/attempt/result.ts";
import { root } from "../support/binary.ts";
import { getCliSearchPath } from "../support/clis.ts";
import { createTestLab } from "../support/lab.ts";

const SKILL_HEADING = "First decide where the work happens";

test.each(["claude", "codex"])("the real %s installs the plugin and loads its skill", async (cli) => {
  await using lab = await createTestLab({ path: [getCliSearchPath()] });
  await lab.createRepo();
  const gateway = await lab.useGateway();
  await lab.runGitmoot("plugin", "install", cli, "--home", lab.resolvePath("an earlier home"));
  await lab.runGitmoot("plugin", "install", cli, "--force");
  await lab.runGitmoot("plugin", "install", cli);
  if (cli === "claude") {
    for (const dir of ["claude", "claude/gitmoot"])
      await lab.runCommandOrThrow([
        "claude",
        "plugin",
        "validate",
        "--strict",
        join(lab.home.dir, "plugins/build", dir),
      ]);
  }
  const skillLoadAction =
    cli === "claude"
      ? { tool: "Skill", input: { skill: "gitmoot:gitmoot" } }
      : { run: "cat ~/.codex/plugins/cache/gitmoot-local/gitmoot/*/skills/gitmoot/SKILL.md" };
  await gateway.addRules({ when: "use-gitmoot", steps: [skillLoadAction] });
  await lab.runCommandOrThrow(cli === "claude" ? ["claude", "-p", "--allowedTools=Skill"] : ["codex", "exec", "-"], {
    input: "use-gitmoot",
  });
  const [requestBeforeLoad, requestAfterLoad] = await gateway.listRequests("use-gitmoot");
  expect([requestBeforeLoad.text.includes("gitmoot:gitmoot"), requestBeforeLoad.text.includes(SKILL_HEADING)]).toEqual([
    true,
    false,
  ]);
  expect(requestAfterLoad.text.includes(SKILL_HEADING)).toBe(true);
});

test("a sandboxed claude loads the user's and the repo's skills", async () => {
  await using lab = await createTestLab({ path: [getCliSearchPath()] });
  const buildSkillText = (name) => `---\nname: ${name}\ndescription: about-${name}\n---\nText\n`;
  await lab.createRepo("acme/app", { files: { ".claude/skills/ours/SKILL.md": buildSkillText("ours") } });
  lab.writeFile("home/.claude/skills/mine/SKILL.md", buildSkillText("mine"));
  lab.writeFile("home/.claude/CLAUDE.md", "my-own-rules");
  const gateway = await lab.useGateway();
  await lab.runGitmoot("agent", "subscribe", "a", "--runtime", "claude");
  await lab.runGitmoot("agent", "ask", "a", "question");
  const [{ text }] = await gateway.listRequests("question");
  expect(["about-ours", "about-mine", "my-own-rules"].filter((part) => !text.includes(part))).toEqual([]);
});

test("build overwrites modified or foreign files only with --force, and doctor detects a modification", async () => {
  await using lab = await createTestLab();
  const dir = await lab.runGitmoot("plugin", "build", "Claude");
  expect(await lab.runGitmoot("plugin", "build", "claude")).toBe(dir);
  const skill = lab.writeFile(join(dir, "skills/gitmoot/SKILL.md"), "mine");
  expect(await lab.tryGitmoot("plugin", "build", "claude")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("--force"),
  });
  expect(lab.readFile(skill)).toBe("mine");
  expect(await lab.tryGitmoot("plugin", "doctor", "claude")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("copied-skill\tfail"),
  });
  await lab.runGitmoot("plugin", "build", "claude", "--force");
  expect(await lab.runGitmoot("plugin", "doctor")).toContain("claude\tcopied-skill\tok");

  const notes = lab.writeFile("out/notes.txt", "keep");
  expect((await lab.tryGitmoot("plugin", "build", "codex", "--out", lab.resolvePath("out"))).code).toBe(1);
  await lab.runGitmoot("plugin", "build", "codex", "--out", lab.resolvePath("out"), "--force");
  expect([lab.readFile(notes), lab.readFile("out/.codex-plugin/plugin.json")]).toEqual([
    "keep",
    expect.stringContaining("gitmoot"),
  ]);
  expect(await lab.tryGitmoot("plugin", "build", "kimi")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("claude or codex"),
  });
});

const skillPages = globSync(join(root, "src/features/plugin/skill/**/*.md")).map((file) => readFileSync(file, "utf8"));

test("every gitmoot command line in the skill parses", async () => {
  const lines = skillPages.flatMap((page) =>
    [...page.matchAll(/(?<=`)gitmoot [^`\n]+|(?<=```sh\n[^`]*)^gitmoot [^<\n]+/gm)].map(([line]) => line),
  );
  expect(lines.length).toBeGreaterThan(30);
  for (const line of lines) {
    const words = line.match(/"[^"]*"|\S+/g).slice(1);
    let command = commands;
    while (command?.subCommands) command = await command.subCommands[words.shift()]?.();
    expect(command, line).toBeDefined();
    expect(() => parseCommandLine(command.args, words), line).not.toThrow();
  }
});

test("the skill's example of delegation is a valid result", () => {
  const [, example] = /```json\n(.*?)```/s.exec(skillPages.join("\n"));
  expect(parseResult(JSON.parse(example).gitmoot_result)).toMatchObject({ result: { delegations: { length: 3 } } });
});
