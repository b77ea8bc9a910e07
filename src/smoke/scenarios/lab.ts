import { existsSync } from "node:fs";
import { listLabPids } from "../../lab/processes.ts";
import { hasAll, hasNone } from "../matchers.ts";
import { defineScenario } from "../scenario.ts";

const PHASES = ["create", "install", "verify", "gateway", "workspace", "start"];
const formatPhaseLines = (status: string, phases: string[]): string =>
  phases.map((phase) => `${phase}: ${status}`).join("\n");

export default defineScenario({
  proves: "A lab comes up whole, in halves and phase by phase; down keeps it, reset empties it, rm removes it",
  usesAgentCli: false,
  async run({ lab, beginAction, assertMatches, waitUntil, createUniqueValue }) {
    const [name, question, model] = [
      createUniqueValue("lab"),
      createUniqueValue("question"),
      createUniqueValue("model"),
    ];
    const runLabCommand = (verb: string, ...args: string[]): Promise<string> =>
      lab.runGitmoot("lab", verb, name, ...args);

    beginAction("a lab is brought up");
    assertMatches(
      "every phase runs",
      await runLabCommand("up", "--model", model),
      hasAll(formatPhaseLines("done", PHASES)),
    );
    const labs = await lab.runGitmootJson<{ dir: string }[]>("lab", "list");
    const dir = assertMatches("it is listed", labs, [{ name, type: "shell", state: "running" }])[0]?.dir ?? "";
    assertMatches("a second up skips them", await runLabCommand("up"), hasAll(formatPhaseLines("skipped", PHASES)));

    beginAction("the teammate comments on its PR");
    await runLabCommand("comment", "1", `/gitmoot helper ask ${question}`);
    await waitUntil(
      "its agent answers",
      () => runLabCommand("pr", "1"),
      hasAll(question, "> Agent: `helper`", "**Summary:**"),
    );
    assertMatches("the job is not in the home around it", await lab.listJobs(), []);
    const readLabSettings = (): Promise<string> =>
      runLabCommand("exec", "--", "sh", "-c", 'echo "$ANTHROPIC_MODEL at $HOME"');
    assertMatches("commands in it have its model and HOME", await readLabSettings(), `${model} at ${dir}/home`);

    beginAction("it is taken down, and run again");
    await runLabCommand("down");
    assertMatches("none of its processes is left", listLabPids(dir), []);
    assertMatches("it is not ready", await lab.tryGitmoot("lab", "shell", name, "--check"), { code: 1 });
    assertMatches(
      "only what was stopped starts",
      await runLabCommand("run"),
      hasAll("gateway: done\nworkspace: skipped\nstart: done"),
    );
    assertMatches("the thread is kept", await runLabCommand("pr", "1"), hasAll(question));
    assertMatches("the model is kept", await readLabSettings(), hasAll(model));

    beginAction("it is reset, prepared, and run phase by phase");
    await runLabCommand("reset");
    assertMatches("run refuses to go first", await lab.tryGitmoot("lab", "run", name), {
      code: 1,
      stderr: hasAll("create"),
    });
    assertMatches(
      "prepare does its three",
      await runLabCommand("prepare"),
      formatPhaseLines("done", PHASES.slice(0, 3)),
    );
    for (const phase of PHASES.slice(3))
      assertMatches(`${phase} runs alone`, await runLabCommand(phase), hasAll(`${phase}: done`));
    assertMatches("it is ready", await runLabCommand("shell", "--check"), hasAll("ready"));
    assertMatches("the thread is empty again", await runLabCommand("pr", "1"), hasNone(question));

    beginAction("it is removed");
    await runLabCommand("rm");
    assertMatches("its folder is gone", existsSync(dir), false);
    assertMatches("and so are its processes", listLabPids(dir), []);
  },
});
