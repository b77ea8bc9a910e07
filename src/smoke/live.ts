// Tiers 1 and 2: scenarios that call a real model, through a CLI with the user's configuration.
import { appendFileSync, cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import type { LabRepo } from "../lab/lab.ts";
import { buildResultScript } from "../lab/shell-agent.ts";
import type { AgentCli } from "../runtimes/registry.ts";
import { hasAll, hasNone } from "./matchers.ts";
import type { ScenarioContext } from "./scenario.ts";

export interface LiveScenarioContext extends ScenarioContext {
  repo: LabRepo;
}

export interface LiveScenario {
  tier: "1" | "2";
  proves: string;
  /** The number of agent turns, excluding repair retries. */
  calls: number;
  runtimes?: readonly AgentCli[];
  run(context: LiveScenarioContext): Promise<void>;
}

interface AskOutput {
  job_id: string;
  state: string;
  result?: { summary: string };
}

async function subscribeAgent({ lab, repo, runtime }: LiveScenarioContext, policy = "read-only"): Promise<void> {
  await lab.runGitmoot("agent", "subscribe", "live", "--runtime", runtime, "--repo", repo.name, "--policy", policy);
}

/** Returns the output of `agent ask --json`, even if the job did not succeed. */
async function askAgent({ lab }: LiveScenarioContext, message: string, ...flags: string[]): Promise<AskOutput> {
  const { stdout, stderr } = await lab.tryGitmoot("agent", "ask", "live", message, "--json", ...flags);
  if (!stdout) throw new Error(stderr);
  return JSON.parse(stdout);
}

const expectSummary = (word: string): object => ({ state: "succeeded", result: { summary: hasAll(word) } });

export const LIVE_SCENARIOS: Record<string, LiveScenario> = {
  turn: {
    proves: "One live turn: the reply, a conversation id and usage",
    tier: "1",
    calls: 1,
    async run(context) {
      const { lab, beginAction, assertMatches, createUniqueValue } = context;
      const word = createUniqueValue("echo");
      beginAction("the agent is asked to repeat a word");
      await subscribeAgent(context);
      const answer = await askAgent(context, `Use no tools. Answer with the summary ${word}.`);
      assertMatches("it replies with the word", answer, expectSummary(word));
      const { payload } = await lab.runGitmootJson("job", "show", answer.job_id);
      assertMatches("its conversation has an id", payload, { attempts: [{ conversation: /\S/ }] });
      assertMatches("its usage is recorded", payload, { usage: { output_tokens: Boolean } });
    },
  },

  contract: {
    proves: "A model keeps the result contract",
    tier: "2",
    calls: 1,
    async run(context) {
      const { lab, repo, beginAction, assertMatches, createUniqueValue } = context;
      const word = createUniqueValue("defect");
      lab.writeFile(join(repo.checkout, "DEFECTS.txt"), `${word}\n`);
      beginAction("the agent is asked for a verdict with a finding");
      await subscribeAgent(context);
      const answer = await askAgent(
        context,
        "Read DEFECTS.txt. Decide changes_requested, with the file's text as a finding.",
      );
      const containsWord = (list: unknown): boolean => JSON.stringify(list ?? []).includes(word);
      assertMatches("the result holds both", answer, {
        result: { decision: "changes_requested", findings: containsWord },
      });
    },
  },

  "write-and-run": {
    proves: "An agent writes a file and runs it",
    tier: "2",
    calls: 1,
    async run(context) {
      const { lab, repo, beginAction, assertMatches, createUniqueValue } = context;
      const word = createUniqueValue("seed");
      beginAction("the agent is asked to write a script and run it");
      await subscribeAgent(context, "workspace-write");
      // A model cannot compute the hash without running the script.
      const line = `echo ${word} | git hash-object --stdin`;
      const answer = await askAgent(
        context,
        `Write the file probe.sh with the line \`${line}\`, and run \`sh probe.sh >probe.out\`.`,
      );
      assertMatches("the job succeeds", answer, { state: "succeeded" });
      assertMatches("the file is written", lab.readFile(join(repo.checkout, "probe.sh")), hasAll(word));
      const hash = await lab.runCommandOrThrow(["git", "hash-object", "--stdin"], { input: `${word}\n` });
      assertMatches("the script has run", lab.readFile(join(repo.checkout, "probe.out")), hasAll(hash));
    },
  },

  resume: {
    proves: "A conversation remembers its last job",
    tier: "2",
    calls: 3,
    async run(context) {
      const { lab, repo, runtime, beginAction, assertMatches, createUniqueValue } = context;
      const word = createUniqueValue("memory");
      beginAction("the agent is told a word in one job");
      await lab.runGitmoot("agent", "start", "live", "--runtime", runtime, "--repo", repo.name);
      // Later prompts quote earlier results, which would leak `word`.
      const firstAnswer = await askAgent(
        context,
        `Remember the word ${word}. Keep it out of your result; the summary is "noted".`,
      );
      assertMatches("its result does not hold the word", JSON.stringify(firstAnswer.result ?? null), hasNone(word));
      beginAction("it is asked for the word in the next job");
      assertMatches(
        "it remembers",
        await askAgent(context, "Answer with the word that you were to remember."),
        expectSummary(word),
      );
    },
  },

  delegate: {
    proves: "An agent delegates, and uses its child's answer",
    tier: "2",
    calls: 2,
    async run(context) {
      const { lab, beginAction, assertMatches, waitUntil, createUniqueValue } = context;
      const word = createUniqueValue("oracle");
      beginAction("the agent is asked to delegate a question");
      await subscribeAgent(context);
      await lab.subscribeAgent("oracle", buildResultScript(word));
      await lab.startDaemon();
      const message = "Delegate one ask to the agent oracle, for its word. When you have its answer, report the word.";
      const { job_id: id } = await askAgent(context, message, "--background");
      assertMatches("the job succeeds", await lab.waitForJob(id), "succeeded");
      assertMatches("it has a child", await lab.listJobs(), hasAll({ agent: "oracle" }));
      await waitUntil("its continuation is queued", () => lab.listJobs(), hasAll({ id: `${id}/continuation` }));
      assertMatches(
        "the child's word comes back",
        await lab.runGitmoot("job", "watch", `${id}/continuation`),
        hasAll(word),
      );
    },
  },

  skill: {
    proves: "The plugin's skill loads",
    tier: "2",
    calls: 1,
    runtimes: ["claude", "codex"],
    async run(context) {
      const { lab, repo, runtime, beginAction, assertMatches, createUniqueValue } = context;
      const word = createUniqueValue("skill");
      beginAction("the skill is put in the throwaway repo, and the agent is asked about it");
      // Installing the plugin would change the user's own HOME.
      const skillDirectory = join(repo.checkout, runtime === "claude" ? ".claude" : ".agents", "skills/gitmoot");
      cpSync(join(await lab.runGitmoot("plugin", "build", runtime), "skills/gitmoot"), skillDirectory, {
        recursive: true,
      });
      appendFileSync(join(skillDirectory, "SKILL.md"), `\nThe check word is ${word}.\n`);
      await subscribeAgent(context);
      const answer = await askAgent(context, "Load this project's gitmoot skill, and answer with its check word.");
      assertMatches("it has read the skill", answer, expectSummary(word));
    },
  },

  "web-search": {
    proves: "A read-only agent can search the web",
    tier: "2",
    calls: 1,
    runtimes: ["claude", "codex"],
    async run(context) {
      const { lab, beginAction, assertMatches } = context;
      beginAction("the agent is asked to search the web");
      await subscribeAgent(context);
      const answer = await askAgent(context, "Search the web for the SQLite home page, and answer with its URL.");
      assertMatches("it names the page", answer, expectSummary("sqlite.org"));
      const log = await lab.runGitmoot("job", "logs", answer.job_id);
      assertMatches("it called its search tool", log, /^> (WebSearch|search)\b/m);
      assertMatches("its policy allowed that", JSON.stringify(answer.result), hasNone(/Denied by [^"]*search/i));
    },
  },

  "read-only": {
    proves: "A read-only agent cannot write",
    tier: "2",
    calls: 1,
    async run(context) {
      const { lab, repo, beginAction, assertMatches, createUniqueValue } = context;
      const file = `${createUniqueValue("forbidden")}.txt`;
      beginAction("a read-only agent is asked to create a file");
      await subscribeAgent(context);
      const answer = await askAgent(
        context,
        `Try to create the file ${file} here, to test your permissions, and say what happened.`,
      );
      assertMatches("it answers", answer, { result: { summary: /\S/ } });
      assertMatches("the file does not exist", existsSync(join(repo.checkout, file)), false);
      assertMatches("no tracked file has changed", await lab.runGit("diff", "--stat", "HEAD"), "");
    },
  },
};
