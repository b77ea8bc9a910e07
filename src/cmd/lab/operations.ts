import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import type { Thread } from "../../lab/github/thread.ts";
import { postComment } from "../../lab/playground/fakes.ts";
import { listUnfinishedPhases, PHASE_NAMES, PHASES } from "../../lab/playground/phases.ts";
import { Playground } from "../../lab/playground/playground.ts";
import { createUsageError, describeError, GitmootError } from "../../platform/errors.ts";
import { type Env, findExecutable } from "../../platform/exec.ts";
import { type Command, defineCommand, jsonFlag } from "../define.ts";
import { printFields, printJson, printLines, printTable, printWarning } from "../output.ts";
import { labNameArg } from "./lifecycle.ts";

const prNumberArg = { type: "positional", description: "The PR's number; a new lab has #1" } as const;

async function summarizeLab(playground: Playground): Promise<Record<"name" | "type" | "state" | "dir", string>> {
  const { name, dir } = playground;
  try {
    const [firstIncompletePhase] = await listUnfinishedPhases(playground);
    const state = !firstIncompletePhase
      ? "running"
      : firstIncompletePhase === "gateway" || firstIncompletePhase === "start"
        ? "stopped"
        : "incomplete";
    return { name, type: playground.readSettings().type, state, dir };
  } catch {
    return { name, type: "", state: "damaged", dir };
  }
}

async function checkLabPhases(
  playground: Playground,
): Promise<{ lab: string; name: string; status: string; detail: string }[]> {
  const lab = playground.name;
  try {
    const incompletePhases = await listUnfinishedPhases(playground);
    return PHASE_NAMES.map((name) =>
      incompletePhases.includes(name)
        ? { lab, name, status: "fail", detail: `not done; gitmoot lab up ${lab}` }
        : { lab, name, status: "ok", detail: PHASES[name].description },
    );
  } catch (error) {
    return [{ lab, name: "settings", status: "fail", detail: describeError(error) }];
  }
}

/** Runs `argv` in the lab's environment with inherited stdio, and returns its exit status. */
async function runProgramInLab(playground: Playground, argv: string[], extraEnv: Env = {}): Promise<number> {
  const lab = playground.openLab();
  const { TERM = lab.env.TERM, COLORTERM, NO_COLOR } = process.env;
  const terminalEnvEntries = Object.entries({ TERM, COLORTERM, NO_COLOR }).filter(([, value]) => value);
  const env = { ...lab.env, ...Object.fromEntries(terminalEnvEntries), ...extraEnv };
  if ((await listUnfinishedPhases(playground)).includes("create")) {
    throw new GitmootError(`lab ${playground.name} is not set up`, `gitmoot lab up ${playground.name}`);
  }
  const [name = "", ...args] = argv;
  const child = spawn(name, args, { cwd: lab.cwd, env, stdio: "inherit" });
  // Ignore SIGINT: the terminal also sends it to the child, which handles it.
  process.on("SIGINT", () => {}).on("SIGTERM", () => child.kill());
  const [code, signal] = await once(child, "exit").catch(() => {
    throw new GitmootError(`cannot run ${name} in the lab`, "check its name, and that it is on PATH");
  });
  return code ?? 128 + constants.signals[signal as NodeJS.Signals];
}

function getPullThread(playground: Playground, text: string): Thread {
  if (!/^#?\d+$/.test(text)) throw createUsageError(`"${text}" is not a PR number`);
  const repo = playground.openLab().github.repos[0];
  if (!repo) throw new GitmootError(`lab ${playground.name} has no repo yet`, `gitmoot lab up ${playground.name}`);
  const number = Number(text.replace("#", ""));
  const numbers = repo.data.issues.map((issue) => issue.number);
  if (!numbers.includes(number))
    throw new GitmootError(`${repo.name} has no PR #${number}`, `use ${numbers.join(", ")}`);
  return repo.getThread(number);
}

export const labOperationCommands: Record<string, Command> = {
  list: defineCommand({
    description: "List the labs",
    examples: ["gitmoot lab list"],
    args: { json: jsonFlag },
    async run({ json }, home) {
      const rows = await Promise.all(Playground.listAll(home).map(summarizeLab));
      if (json) return printJson(rows);
      const columns = (["name", "type", "state", "dir"] as const).map((key) => ({
        header: key.toUpperCase(),
        getCell: (row: (typeof rows)[number]) => row[key],
      }));
      printTable(rows, columns, "No labs. Make one with: gitmoot lab up demo");
    },
  }),
  doctor: defineCommand({
    description: "Check each phase of a lab, or of all labs",
    examples: ["gitmoot lab doctor demo"],
    args: { name: { ...labNameArg, required: false }, json: jsonFlag },
    async run({ name, json }, home) {
      const labs = name === undefined ? Playground.listAll(home) : [Playground.getExisting(home, name)];
      const rows = (await Promise.all(labs.map(checkLabPhases))).flat();
      const columns = (["lab", "name", "status", "detail"] as const).map((key) => ({
        header: key === "name" ? "PHASE" : key.toUpperCase(),
        getCell: (row: (typeof rows)[number]) => row[key],
      }));
      if (json) printJson(rows);
      else printTable(rows, columns, "No labs.");
      return rows.some(({ status }) => status === "fail") ? 1 : 0;
    },
  }),
  shell: defineCommand({
    description: "Open a shell in a lab's checkout, where gitmoot, git and gh reach only the lab",
    examples: ["gitmoot lab shell demo", "gitmoot lab shell demo --check"],
    args: { name: labNameArg, check: { type: "boolean", description: "Only say whether the lab is ready" } },
    async run({ name, check }, home) {
      const playground = Playground.getExisting(home, name);
      const [firstIncompletePhase] = await listUnfinishedPhases(playground);
      if (firstIncompletePhase)
        throw new GitmootError(
          `lab ${name} is not ready: ${firstIncompletePhase} is not done`,
          `gitmoot lab up ${name}`,
        );
      if (check) return printLines(`lab ${name} is ready`);
      printWarning(`This shell is in lab ${name}. Leave it with exit.`);
      const shell = findExecutable(process.env.SHELL ?? "") ?? "sh";
      return runProgramInLab(playground, [shell], { SHELL: shell, PS1: `(lab ${name}) $ ` });
    },
  }),
  exec: defineCommand({
    description: "Run a command in a lab's checkout",
    examples: ["gitmoot lab exec demo -- gitmoot job list", "gitmoot lab exec demo -- gh pr view 1 --comments"],
    args: { name: labNameArg, command: { type: "positional", multiple: true, description: "The command, after --" } },
    run: (args, home) => runProgramInLab(Playground.getExisting(home, args.name), args.command),
  }),
  comment: defineCommand({
    description: "Comment on a lab's PR, as a teammate",
    examples: ['gitmoot lab comment demo 1 "/gitmoot helper review"'],
    args: {
      name: labNameArg,
      pr: prNumberArg,
      text: { type: "positional", multiple: true, description: "The comment" },
      json: jsonFlag,
    },
    async run({ name, pr, text, json }, home) {
      const playground = Playground.getExisting(home, name);
      const { repo, number } = getPullThread(playground, pr);
      const id = await postComment(playground, number, text.join(" "));
      if (json) printJson({ repo: repo.name, pull_request: number, id });
      else printLines(`commented on ${repo.name}#${number}`, `next: gitmoot lab pr ${name} ${number}`);
    },
  }),
  pr: defineCommand({
    description: "Read a lab's PR and its comments",
    examples: ["gitmoot lab pr demo 1"],
    args: { name: labNameArg, pr: prNumberArg, json: jsonFlag },
    run({ name, pr, json }, home) {
      const thread = getPullThread(Playground.getExisting(home, name), pr);
      const { number, title, author } = thread.data;
      const state = "merged" in thread.data ? "merged" : thread.data.state;
      const comments = thread
        .listComments()
        .map(({ id, author, body, createdAt }) => ({ id, author, created_at: createdAt, body }));
      if (json) return printJson({ repo: thread.repo.name, number, title, author, state, comments });
      printFields({ pr: `${thread.repo.name}#${number}`, title, author, state });
      for (const { author, created_at, body } of comments) {
        // Strip gitmoot's HTML comment markers, which GitHub does not render either.
        printLines("", `--- ${author} at ${created_at}`, body.replace(/^<!--.*-->$/gm, "").trim());
      }
    },
  }),
};
