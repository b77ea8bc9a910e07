// From a definition's text to the `StepSpec`s that a run stores.
import type { Scalar, StepSpec } from "../../db/schema/runs.ts";
import { collapseWhitespace, formatKeyPath, truncateText } from "../../platform/text.ts";
import { readDocument } from "./document.ts";
import { type DefinitionDocument, definitionSchema, type ParamDocument, type RouteDocument } from "./schema.ts";
import { type ResolvedStep, resolveSteps } from "./steps.ts";
import { parseValue } from "./values.ts";
import { createRuleCheck, listProblems, MAX_PROBLEMS, type ValidationProblem } from "./yaml-schemas.ts";

export interface Param extends ParamDocument {
  name: string;
  default?: Scalar;
}

export interface Definition {
  description: string;
  params: Param[];
  flat: boolean;
  /** `routes: installed`: its one step stands for a route on each runtime that is installed. */
  everyRuntime: boolean;
  /** Each comes after the steps that it needs. A flat definition's routes are steps that need nothing. */
  steps: StepSpec[];
}

export type ParsedDefinition = { definition: Definition } | { problems: string[] };

function buildSettings(route: RouteDocument): Partial<StepSpec> {
  const { agent, runtime, model, effort, policy, timeout, silence_timeout: silenceTimeout } = route;
  return { agent, runtime, model, effort, policy, timeout, silenceTimeout };
}

/** The key order is part of the stored format: a resumed run compares the serialized fields with the stored ones. */
function buildOutput(output: DefinitionDocument["output"]): StepSpec["output"] {
  return Object.fromEntries(
    [...(output ?? [])].map(([name, { type, choices, description }]) => [name, { type, choices, description }]),
  );
}

function buildStepSpec({ id, needs, inputs, when, document }: ResolvedStep): StepSpec {
  return {
    id,
    prompt: document.prompt,
    run: document.run,
    ...buildSettings(document),
    needs,
    inputs,
    when,
    output: buildOutput(document.output),
    artifacts: [...new Set(document.artifacts)],
    commits: document.commits ?? false,
  };
}

function buildRouteSpecs({ task, routes, output }: DefinitionDocument, params: readonly Param[]): StepSpec[] {
  const sharedFields = {
    prompt: task,
    needs: [],
    inputs: Object.fromEntries(params.map(({ name }) => [name, { from: "params", field: name }])),
    when: [],
    output: buildOutput(output),
    artifacts: [],
    commits: false,
  };
  if (routes === "installed") return [{ id: "installed", ...sharedFields, preflight: true }];
  return [...(routes ?? [])].map(([id, route]) => ({ id, ...buildSettings(route), ...sharedFields }));
}

function buildDefinition(document: DefinitionDocument, steps: readonly ResolvedStep[]): Definition {
  const params = [...(document.params ?? [])].map(([name, param]): Param => {
    const { type, choices, description, secret } = param;
    return { name, type, choices, default: parseValue(param, param.default), description, secret };
  });
  return {
    description: document.description?.trim() ?? "",
    params,
    flat: !document.steps,
    everyRuntime: document.routes === "installed",
    steps: document.steps ? steps.map(buildStepSpec) : buildRouteSpecs(document, params),
  };
}

function describeProblems(problems: readonly ValidationProblem[]): string[] {
  const lines = problems.slice(0, MAX_PROBLEMS).map(({ path, message }) => {
    const keys = path.map((key) => (typeof key === "string" ? truncateText(collapseWhitespace(key), 80) : key));
    return `${formatKeyPath(keys) || "the file"}: ${truncateText(message, 500)}`;
  });
  return problems.length > MAX_PROBLEMS ? [...lines, "(there are more)"] : lines;
}

/** Each problem starts with its key path. */
export function parseDefinition(text: string): ParsedDefinition {
  const yamlDocument = readDocument(text);
  if ("problems" in yamlDocument) return { problems: describeProblems(yamlDocument.problems) };
  // A check, not a transform, because zod skips a transform once any value is invalid.
  let steps: ResolvedStep[] = [];
  const referenceCheck = createRuleCheck<DefinitionDocument>((document, report) => {
    steps = resolveSteps(document, report);
  });
  const parsed = definitionSchema.check(referenceCheck).safeParse(yamlDocument.value);
  return parsed.success
    ? { definition: buildDefinition(parsed.data, steps) }
    : { problems: describeProblems(listProblems(yamlDocument.value, parsed.error.issues)) };
}
