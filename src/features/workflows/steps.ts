// The references between a workflow's steps. A schema cannot check them, because each depends on another step or param.
// This code runs as a `ValidationRule`, so it skips the invalid scalars that the schema has already reported.
import {
  OPERATORS,
  type Scalar,
  type StepCondition,
  type StepSpec,
  type ValueReference,
} from "../../db/schema/runs.ts";
import {
  type ComparisonDocument,
  type DefinitionDocument,
  getValidType,
  REFERENCE_PATTERN,
  type StepDocument,
} from "./schema.ts";
import { describeType, parseValue, type ValueType } from "./values.ts";
import type { ReportProblem } from "./yaml-schemas.ts";

export interface ResolvedStep extends Pick<StepSpec, "id" | "needs" | "inputs" | "when"> {
  document: StepDocument;
}

interface StepNode {
  id: string;
  step: StepDocument;
  needs: string[];
  /** The ids of the steps that it needs, directly or transitively. */
  ancestorIds: Set<string>;
}

const prefixReport =
  (report: ReportProblem, ...prefix: PropertyKey[]): ReportProblem =>
  (path, message) =>
    report([...prefix, ...path], message);

/** Returns `steps` in file order, except that a step comes after its needs. */
function sortSteps(steps: ReadonlyMap<string, StepDocument>, report: ReportProblem): StepNode[] {
  const nodes = new Map<string, StepNode>();
  for (const [id, step] of steps) {
    nodes.set(id, { id, step, needs: [...new Set(step.needs)], ancestorIds: new Set() });
    for (const [index, needId] of (step.needs ?? []).entries())
      if (typeof needId === "string" && !steps.has(needId)) report([id, "needs", index], `there is no step ${needId}`);
  }
  const sortedNodes = new Set<StepNode>();
  const idStack: string[] = [];
  const visitNode = (node: StepNode): void => {
    if (sortedNodes.has(node)) return;
    idStack.push(node.id);
    for (const need of node.needs.flatMap((id) => nodes.get(id) ?? [])) {
      const cycleIndex = sortedNodes.has(need) ? -1 : idStack.indexOf(need.id);
      if (cycleIndex < 0) visitNode(need);
      else report([node.id, "needs"], `forms a cycle: ${[...idStack.slice(cycleIndex), need.id].join(" → ")}`);
      if (!node.ancestorIds.has(need.id)) for (const id of [need.id, ...need.ancestorIds]) node.ancestorIds.add(id);
    }
    idStack.pop();
    sortedNodes.add(node);
  };
  for (const node of nodes.values()) visitNode(node);
  return [...sortedNodes];
}

/** Returns undefined if `text` refers to nothing. */
function resolveReference(
  { params, steps }: DefinitionDocument,
  { ancestorIds }: StepNode,
  text: unknown,
  report: ReportProblem,
): { reference: ValueReference; type: ValueType | undefined } | undefined {
  const [, from, field] = (typeof text === "string" && REFERENCE_PATTERN.exec(text)) || [];
  if (!from || !field) return undefined;
  const isParam = from === "params";
  const step = steps?.get(from);
  if (!isParam && !step) return void report([], `there is no step ${from}`);
  if (!isParam && !ancestorIds.has(from)) report([], `add ${from} to needs, so that it has run by then`);
  const declaration = isParam ? params?.get(field) : step?.output?.get(field);
  if (declaration) return { reference: { from, field }, type: getValidType(declaration) };
  return void report([], isParam ? `there is no param ${field}` : `step ${from} has no output ${field}`);
}

function listConditions(
  comparison: ComparisonDocument,
  reference: ValueReference,
  valueType: ValueType,
  report: ReportProblem,
): StepCondition[] {
  const { type } = valueType;
  if (type === "string_list" || type === "object") {
    report([], `a gate cannot compare a value of type ${type}`);
    return [];
  }
  const parseOperand = (operand: unknown, ...path: PropertyKey[]): Scalar | undefined =>
    parseValue(valueType, operand) ?? void report(path, `must be ${describeType(valueType)}`);
  return OPERATORS.flatMap((operator) => {
    if (comparison[operator] === undefined) return [];
    if (/^[lg]t/.test(operator) && type !== "int") {
      report([operator], "is only for type int");
      return [];
    }
    const value =
      operator === "in"
        ? comparison.in?.flatMap((operand, index) => parseOperand(operand, operator, index) ?? [])
        : parseOperand(comparison[operator], operator);
    return value === undefined ? [] : { ...reference, operator, value };
  });
}

/** Returns the steps of `document` in dependency order, with their references resolved and their operands parsed. */
export function resolveSteps(document: DefinitionDocument, report: ReportProblem): ResolvedStep[] {
  return sortSteps(document.steps ?? new Map(), prefixReport(report, "steps")).map((node) => {
    const { id, step, needs } = node;
    const inputs = [...(step.inputs ?? [])].flatMap(([name, text]) => {
      const source = resolveReference(document, node, text, prefixReport(report, "steps", id, "inputs", name));
      return source ? [[name, source.reference] as const] : [];
    });
    const when = [...(step.when ?? [])].flatMap(([text, comparison]) => {
      const reportCondition = prefixReport(report, "steps", id, "when", text);
      const source = resolveReference(document, node, text, reportCondition);
      return source?.type ? listConditions(comparison, source.reference, source.type, reportCondition) : [];
    });
    return { id, needs, inputs: Object.fromEntries(inputs), when, document: step };
  });
}
