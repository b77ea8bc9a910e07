import type { Lab } from "../lab/lab.ts";
import { describeError } from "../platform/errors.ts";
import { generateRandomHex } from "../platform/ids.ts";
import { pollUntil, sleepMs } from "../platform/wait.ts";
import type { AgentCli } from "../runtimes/registry.ts";
import { type Expected, formatValue, matchesExpected } from "./matchers.ts";
import type { ProbeContext } from "./probe.ts";

/**
 * The argument of `Scenario.run`. A scenario repeats: `beginAction`, the code that performs it, then its assertions.
 */
export interface ScenarioContext {
  /** Created for this scenario and removed after it. Its PATH contains only sh, git, gitmoot and the agent CLI. */
  lab: Lab;
  /** If `usesAgentCli`, the value for `--runtime`: the stub's name in tier D, a real CLI's in tier R. */
  runtime: AgentCli;
  /** Whether `runtime` is the real CLI. */
  isRealCli: boolean;
  /** Describes the next action for the progress display and failure reports, as in "a teammate asks for help". */
  beginAction(text: string): void;
  /** Asserts that `actual` matches `expected`, and returns it. Reports call an assertion a "guarantee". */
  assertMatches<T>(name: string, actual: T, expected: Expected): T;
  /** Polls `getActual` until its value matches `expected`, and returns that value. */
  waitUntil<T>(name: string, getActual: () => T | Promise<T>, expected: Expected): Promise<T>;
  /** Returns `label` with a random suffix, such as `answer-3fa9c2d1`, so that stale state cannot match it. */
  createUniqueValue(label: string): string;
}

export interface Scenario {
  /** One line for `smoke list`. */
  proves: string;
  /** Whether it involves an agent CLI, and so runs again in tier R on each real one. */
  usesAgentCli: boolean;
  /** The real CLIs that it applies to; all of them by default. */
  runtimes?: readonly AgentCli[];
  /** Overrides the timeout in tier R, for a scenario that starts the CLI many times. */
  realCliTimeoutMs?: number;
  run(context: ScenarioContext): Promise<void>;
}

export function defineScenario(definition: Scenario): Scenario {
  return definition;
}

/** A scenario's progress, for failure reports. */
export interface ScenarioTrace {
  action: string;
  /** The assertion in progress, with the last actual value. */
  pending?: { name: string; expected: Expected; actual: unknown };
  passedCount: number;
}

class AssertionFailedError extends Error {}

export function createScenarioContext(
  baseContext: Pick<ScenarioContext, "lab" | "runtime" | "isRealCli">,
  trace: ScenarioTrace,
  { signal, reportProgress }: ProbeContext,
): ScenarioContext {
  const checkAssertion = (name: string, actual: unknown, expected: Expected): boolean => {
    signal.throwIfAborted();
    trace.pending = { name, expected, actual };
    if (!matchesExpected(actual, expected)) return false;
    trace.pending = undefined;
    trace.passedCount++;
    return true;
  };
  return {
    ...baseContext,
    beginAction(text) {
      signal.throwIfAborted();
      trace.action = text;
      reportProgress(text);
    },
    assertMatches(name, actual, expected) {
      if (!checkAssertion(name, actual, expected)) throw new AssertionFailedError();
      return actual;
    },
    async waitUntil(name, getActual, expected) {
      trace.pending = { name, expected, actual: "(nothing yet)" };
      let actual: unknown;
      await pollUntil(async () => {
        const startTimeMs = performance.now();
        actual = await getActual();
        const isMatch = checkAssertion(name, actual, expected);
        // `getActual` may run a command: polling it without a delay would take CPU from the awaited work.
        if (!isMatch) await sleepMs(Math.min(500, performance.now() - startTimeMs));
        return isMatch;
      });
      return actual as never;
    },
    createUniqueValue: (label) => `${label}-${generateRandomHex(8)}`,
  };
}

/** Formats the current action, the failed assertion with its expected and actual values, and any other error. */
export function formatFailure({ action, pending }: ScenarioTrace, error: unknown): string {
  const fields = {
    action,
    guarantee: pending?.name,
    expected: pending && formatValue(pending.expected),
    seen: pending && (formatValue(pending.actual) || "(nothing)"),
    error: error instanceof AssertionFailedError ? undefined : describeError(error),
  };
  return Object.entries(fields)
    .flatMap(([name, text]) => (text ? `${name}: ${text.trimEnd().replaceAll("\n", "\n  ")}` : []))
    .join("\n");
}
