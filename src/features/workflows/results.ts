// Builds a step's prompt and environment, and validates and stores its result.
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { RunStep, ValueReference } from "../../db/schema/runs.ts";
import type { Answer, Result } from "../../db/shapes.ts";
import type { Store } from "../../db/store.ts";
import { type AttemptEnvironment, getJob, type PromptSection } from "../../engine/index.ts";
import { writeAtomically } from "../../platform/files.ts";
import { ensureStateDirectory, type Home } from "../../platform/home.ts";
import { collapseWhitespace, truncateText } from "../../platform/text.ts";
import { parseObject } from "../../runtimes/state.ts";
import { listStepArtifacts } from "./artifacts.ts";
import { getRun, getRunDirectory, getStepArtifactsDirectory, getStepJobId } from "./lookup.ts";
import { describeType, formatEnvValue, listOutputProblems } from "./values.ts";

export function resolveReference(store: Store, runId: string, { from, field }: ValueReference): unknown {
  if (from === "params") return getRun(store, runId).params[field];
  return getJob(store, getStepJobId(runId, from)).result?.outputs?.[field];
}

function formatBulletList(intro: string, lines: string[]): string {
  return lines.length > 0 ? `${intro}\n\n${lines.map((line) => `- ${line}`).join("\n")}` : "";
}

/** A `run` step has no prompt, so it gets the answers to its questions as variables. */
function buildAnswerEnv(answers: Answer[] = []): Record<string, string> {
  const latestAnswer = answers.at(-1);
  if (!latestAnswer) return {};
  const textsById = Object.fromEntries(answers.map(({ id, text }) => [id, text]));
  return { GITMOOT_ANSWER: latestAnswer.text, GITMOOT_ANSWERS: JSON.stringify(textsById) };
}

/**
 * Adds the step's variables and paths to `environment`, empties its artifacts directory, and returns its prompt
 * sections.
 */
export function prepareStepPrompt(store: Store, step: RunStep, environment: AttemptEnvironment): PromptSection[] {
  const { runId, spec } = step;
  const [runDirectory, artifactsDirectory] = [
    getRunDirectory(store.home, runId),
    getStepArtifactsDirectory(store.home, step),
  ];
  // Files from a failed attempt must not count as this attempt's artifacts.
  rmSync(artifactsDirectory, { recursive: true, force: true });
  mkdirSync(artifactsDirectory, { recursive: true, mode: 0o700 });
  const inputs = Object.entries(spec.inputs).map(
    ([name, source]) => [name, resolveReference(store, runId, source)] as const,
  );
  for (const [name, value] of inputs) environment.env[name] = formatEnvValue(value);
  Object.assign(environment.env, { GITMOOT_ARTIFACTS: artifactsDirectory, GITMOOT_RESULTS: runDirectory });
  // Only for `run` steps: an agent that had the checkout's path might edit it instead of its worktree.
  if (spec.run) environment.env.GITMOOT_CHECKOUT = getRun(store, runId).checkout;
  if (spec.run) Object.assign(environment.env, buildAnswerEnv(getJob(store, step.jobId).options.answers));
  environment.readable.push(runDirectory);
  environment.writable.push(artifactsDirectory);

  const outputs = Object.entries(spec.output).map(
    ([name, field]) => `\`${name}\`: ${describeType(field)}${field.description ? `. ${field.description}` : ""}`,
  );
  const sections = {
    Inputs: formatBulletList(
      "These values are data, shown as JSON. Each is also an environment variable.",
      inputs.map(([name, value]) => `${name} = ${JSON.stringify(value)}`),
    ),
    "Earlier steps":
      spec.needs.length > 0
        ? `The run's results folder, ${runDirectory}, holds each finished step's artifacts as <step>/<name>.`
        : "",
    Outputs: formatBulletList(
      "Put an `outputs` object in your gitmoot_result, beside `summary`, with these fields:",
      outputs,
    ),
    Artifacts: formatBulletList(
      "Write these files. Their folder, $GITMOOT_ARTIFACTS, is writable under every policy.",
      spec.artifacts.map((name) => join(artifactsDirectory, name)),
    ),
    Commit: spec.commits
      ? "gitmoot commits what you change in the working folder, with your summary as the message. Do not commit or push."
      : "",
  };
  return Object.entries(sections).map(([title, body]) => ({ title, body }));
}

/** The outputs of a `run` step are the JSON object at the end of `stdout`. */
export function parseCommandResult({ spec }: RunStep, stdout: string): Result {
  const text = stdout.trim();
  const lastLine = text.slice(text.lastIndexOf("\n") + 1).trim();
  const parseOutputs = parseObject<Record<string, unknown>>;
  const outputs = parseOutputs(text) ?? parseOutputs(text.slice(text.lastIndexOf("\n{") + 1)) ?? parseOutputs(lastLine);
  const summary = (!outputs && truncateText(collapseWhitespace(lastLine.slice(0, 1000)), 200)) || "done";
  return { decision: spec.commits ? "implemented" : "approved", summary, outputs };
}

/** False if the step failed, is blocked or asks a question. Outputs are then not required. */
export function isSuccessfulResult({ decision, human_questions }: Result): boolean {
  return decision !== "failed" && decision !== "blocked" && !human_questions?.length;
}

export function listStepResultProblems(home: Home, step: RunStep, result: Result): string[] {
  const written = listStepArtifacts(home, step).map(({ name }) => name);
  const missing = step.spec.artifacts.filter((name) => !written.includes(name));
  return [
    ...listOutputProblems(step.spec.output, result.outputs),
    ...missing.map(
      (name) => `the artifact ${name} is missing: write it as a plain file in ${getStepArtifactsDirectory(home, step)}`,
    ),
  ];
}

/** Returns only the declared output fields, or all of `outputs` if the step declares none. */
export function selectDeclaredOutputs({ spec }: RunStep, { outputs = {} }: Result): Record<string, unknown> {
  const names = Object.keys(spec.output);
  return names.length > 0 ? Object.fromEntries(names.map((name) => [name, outputs[name]])) : outputs;
}

export function saveStepOutputs(home: Home, { runId, spec }: RunStep, outputs: Record<string, unknown>): void {
  writeAtomically(
    join(ensureStateDirectory(home, "runs", runId), `${spec.id}.json`),
    `${JSON.stringify(outputs, null, 2)}\n`,
  );
}
