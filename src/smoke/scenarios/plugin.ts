import { existsSync, readdirSync } from "node:fs";
import { hasAll, hasNone } from "../matchers.ts";
import { defineScenario } from "../scenario.ts";

export default defineScenario({
  proves:
    "Both packages build with their skill; install writes only under the runtime's HOME; manual steps without a CLI",
  usesAgentCli: true,
  runtimes: ["claude", "codex"],
  async run({ lab, runtime, isRealCli, beginAction, assertMatches, createUniqueValue }) {
    await lab.createRepo();
    const listFilesRecursively = (directory: string): string[] =>
      readdirSync(directory, { recursive: true, encoding: "utf8" }).sort();

    for (const target of ["claude", "codex"]) {
      beginAction(`the ${target} package is built`);
      const dir = `${lab.home.dir}/plugins/build/${target}/gitmoot`;
      assertMatches("it is under the lab's home", await lab.runGitmoot("plugin", "build", target), dir);
      assertMatches("`plugin path` agrees", await lab.runGitmoot("plugin", "path", target), dir);
      assertMatches("it has a manifest", JSON.parse(lab.readFile(`${dir}/.${target}-plugin/plugin.json`)), {
        name: "gitmoot",
      });
      assertMatches(
        "it has the skill",
        lab.readFile(`${dir}/skills/gitmoot/SKILL.md`),
        hasAll("name: gitmoot", "agent ask"),
      );
      assertMatches("and the templates", listFilesRecursively(`${dir}/skills/gitmoot`), hasAll("templates/planner.md"));
    }

    beginAction("it is installed where its CLI is missing");
    const withoutCli = { env: { PATH: lab.resolvePath("nowhere") } };
    const manual = await lab.runCommandOrThrow(["gitmoot", "plugin", "install", runtime], withoutCli);
    assertMatches(
      "the manual steps are printed",
      manual,
      hasAll("manual install commands:", `${runtime} plugin marketplace add`),
    );
    const checks = JSON.parse(
      await lab.runCommandOrThrow(["gitmoot", "plugin", "doctor", runtime, "--json"], withoutCli),
    );
    const passingChecks = ["package", "manifest", "copied-skill", "marketplace-path"].map((name) => ({
      name,
      status: "ok",
    }));
    assertMatches("doctor blames only the CLI", checks, [
      ...passingChecks,
      { name: "runtime-cli", status: "warn", detail: /npm install/ },
    ]);

    beginAction("it is installed through the CLI");
    const [home, state] = [listFilesRecursively(lab.userHome), listFilesRecursively(lab.home.base)];
    assertMatches(
      "it says so",
      await lab.runGitmoot("plugin", "install", runtime),
      hasAll("installed gitmoot@gitmoot-local"),
    );
    const added = listFilesRecursively(lab.userHome).filter((path) => !home.includes(path));
    assertMatches("the runtime recorded it under HOME", added, hasAll(new RegExp(`^\\.${runtime}/plugins/`)));
    assertMatches("nothing was added under gitmoot's home", listFilesRecursively(lab.home.base), state);
    assertMatches("HOME has no gitmoot state", existsSync(`${lab.userHome}/.gitmoot`), false);
    assertMatches("the checkout is untouched", await lab.runGit("status", "--porcelain"), "");
    assertMatches("doctor is content", await lab.runGitmootJson("plugin", "doctor", runtime), hasNone({ ok: false }));
    if (!isRealCli) return;

    beginAction("the CLI takes a turn");
    const question = createUniqueValue("question");
    await lab.runCommandOrThrow(runtime === "claude" ? ["claude", "-p"] : ["codex", "exec", "-"], { input: question });
    assertMatches("the model is offered the skill", await lab.gateway.listRequests(question), [
      { text: hasAll("gitmoot:gitmoot") },
    ]);
  },
});
