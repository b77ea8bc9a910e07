import { expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Ajv } from "ajv";
import * as fc from "fast-check";
import { parse, stringify } from "yaml";
import { OPERATORS, OUTPUT_TYPES } from "../../src/db/schema/runs.ts";
import { parseDefinition } from "../../src/features/workflows/definition.ts";
import { generateJsonSchema } from "../../src/features/workflows/json-schema.ts";
import { resolveParams } from "../../src/features/workflows/params.ts";
import { PARAM_TYPES } from "../../src/features/workflows/values.ts";
import { POLICIES } from "../../src/platform/vocabulary.ts";
import { root } from "../support/binary.ts";
import { createRepoLab, runWorkflow, writeDefinition } from "./support.ts";

const listProblems = (text: string) => parseDefinition(text).problems ?? [];
const builtInDirectory = join(root, "src/features/workflows/built-in");
const builtIns = readdirSync(builtInDirectory).map((file) => readFileSync(join(builtInDirectory, file), "utf8"));
const schema = generateJsonSchema();
const matchesSchema = new Ajv({ strict: false }).compile(schema);

test("every error is listed, with its path", () => {
  const problems = listProblems(`
descripton: typo
params:
  N: { type: int, default: many }
  PATH: {}
  MODE: { type: enum }
steps:
  a: { run: x, needs: [b, ghost], model: big, output: { n: int, s: string, l: string_list } }
  b: { prompt: x, needs: a, agent: p, runtime: q, timeout: 30, artifacts: [../up, ok.txt] }
  c: { prompt: x, inputs: { X: params.M, Y: a.n, Z: nope.n, W: plain }, commits: true, policy: read-only }
  d: { prompt: x, needs: [a], when: { a.m: 1, a.n: { gt: x, near: 1 }, a.s: { lt: 1 }, a.l: x } }
  D: {}
`);
  expect(problems.map((problem) => problem.split(":")[0]).sort()).toEqual(
    `descripton params.N.default params.PATH params.MODE.choices steps.a.needs[1] steps.a.model steps.b.needs
     steps.b.runtime steps.b.timeout steps.b.artifacts[0] steps.c.inputs.X steps.c.inputs.Y steps.c.inputs.Z
     steps.c.inputs.W steps.c.policy steps.d.when.a.m steps.d.when.a.n.gt steps.d.when.a.n.near steps.d.when.a.s.lt
     steps.d.when.a.l steps.D steps.D`
      .split(/\s+/)
      .sort(),
  );
  expect(problems).toContain("steps.b.needs: forms a cycle: a → b → a");
});

test("scalars keep their source text, and anchors merge", () => {
  const { params, steps } = parseDefinition(`
params:
  V: { default: 1.10 }
  C: { type: Enum, choices: [no, 007], default: NO }
  constructor:
steps:
  a: &base { run: true, timeout: 1m }
  b: { <<: *base, needs: a }
`).definition;
  expect(resolveParams(params, { constructor: 5 })).toEqual({ V: "1.10", C: "no", constructor: "5" });
  expect(() => resolveParams(params, { constructor: " " })).toThrow("param constructor is required");
  expect(steps[1]).toMatchObject({ run: "true", timeout: 60_000, needs: ["a"] });
});

const nestedAliases = Array.from({ length: 30 }, (_, i) => `k${i + 1}: &k${i + 1} [${`*k${i},`.repeat(9)}]`).join("\n");
test.each([
  ["nothing", "", "must have either steps"],
  ["a list", "- a", "must be a mapping"],
  ["bad syntax", "steps:\n  a:\n\trun: x", "line 3"],
  ["a repeated key", "steps:\n  a: {run: x}\n  a: {run: y}", "line 3: the key a is repeated"],
  ["two documents", "steps: {a: {run: x}}\n---\nsteps: {}", "multiple documents"],
  ["nested aliases", `k0: &k0 x\n${nestedAliases}`, "alias"],
  ["an alias of itself", "steps: &s {a: *s}", "steps.a"],
  ["deep nesting", "[".repeat(20_000), "line 1"],
  [
    "too many steps",
    `steps:\n${Array.from({ length: 501 }, (_, i) => `  s${i}: {run: x}`).join("\n")}`,
    "more than 500",
  ],
])("%s is refused", (_, text, cause) => {
  expect(listProblems(text).join("\n")).toContain(cause);
});

test("steps come after their needs, and exactly the graphs with a cycle are refused", async () => {
  const graphs = fc.array(fc.uniqueArray(fc.nat(5), { maxLength: 2 }), { minLength: 6, maxLength: 6 });
  const checkGraph = (graph: number[][]) => {
    const done = new Set<number>();
    for (const _ of graph) for (const [i, needs] of graph.entries()) if (needs.every((n) => done.has(n))) done.add(i);
    const steps = graph.map((needs, i) => [`s${i}`, { run: "x", needs: needs.map((n) => `s${n}`) }]);
    const { definition, problems } = parseDefinition(stringify({ steps: Object.fromEntries(steps) }));
    if (done.size < graph.length) return expect(problems[0]).toContain("cycle");
    const order = definition.steps.map(({ id }) => id);
    expect(order).toHaveLength(graph.length);
    for (const [i, { needs }] of definition.steps.entries())
      expect(order.slice(0, i)).toEqual(expect.arrayContaining(needs));
  };
  await fc.assert(
    fc.property(graphs, (graph) => void checkGraph(graph)),
    { seed: 6, numRuns: 500 },
  );
});

test("numeric keys keep their file order, and a null value counts as absent", () => {
  const { steps } = parseDefinition("steps: {b: {run: x, prompt: ~}, 2: {run: x, needs: }, 1: {run: x}}").definition;
  expect(steps.map(({ id }) => id)).toEqual(["b", "2", "1"]);
});

test.each([
  ["steps: {__proto__: {run: x}}", "steps.__proto__: an id is up to 64"],
  ["steps: {a: {run: x, __proto__: {}}}", "steps.a.__proto__: unknown key"],
  ["steps: {a: {run: x, colour: }}", "steps.a.colour: unknown key"],
  ["steps: {a: {run: x, [needs]: a}}", "steps.a: has a key that is not a name"],
  ["steps: {a: {run: x, output: {n: float}}}", "steps.a.output.n: must be one of string"],
  ["steps: {a: {run: x, output: {n: enum}}}", "steps.a.output.n.choices: must list"],
  ["{params: {N: {type: int}}, steps: {a: {run: x, when: {params.N: x}}}}", "steps.a.when.params.N: must be a whole"],
  ["{params: {N: }, steps: {a: {run: x, when: {params.N: {ne: x, eq: }}}}}", "steps.a.when.params.N.eq: must be a"],
  ["{params: {N: {type: enmu, choices: [x]}}, steps: {a: {run: x, when: {params.N: x}}}}", "params.N.type: must be"],
  ["{params: {N: }, steps: {a: {run: x, when: {params.N: {near: x}}}}}", "steps.a.when.params.N.near: unknown key"],
  ["{task: x, routes: {a: {model: [x]}}}", "routes.a.model: must be text"],
])("%s has exactly one problem", (text, problem) => {
  expect(listProblems(text)).toEqual([expect.stringContaining(problem)]);
});

test("at most 200 problems are listed", () => {
  const steps = Array.from({ length: 300 }, (_, index) => `s${index}: {run: x, timeout: soon}`);
  expect(listProblems(`steps: {${steps}}`).slice(199)).toEqual([
    expect.stringContaining("steps.s199.timeout"),
    "(there are more)",
  ]);
});

test("an output field is serialized in the stored key order, which a resumed run compares", () => {
  const text = "steps: {a: {run: x, output: {n: {description: d, choices: [c], type: enum}}}}";
  expect(JSON.stringify(parseDefinition(text).definition.steps[0].output)).toBe(
    '{"n":{"type":"enum","choices":["c"],"description":"d"}}',
  );
});

test("the JSON Schema has the parser's keys and enum values, and descriptions", () => {
  const step = schema.properties.steps.additionalProperties;
  const route = schema.properties.routes.anyOf[1].additionalProperties;
  const param = schema.properties.params.additionalProperties;
  const outputField = step.properties.output.additionalProperties.anyOf[1];
  const comparison = step.properties.when.additionalProperties.anyOf[1];
  for (const [{ properties }, text] of [
    [schema, "zzz: x"],
    [step, "steps: {a: {zzz: x}}"],
    [route, "routes: {a: {zzz: x}}"],
    [param, "params: {A: {zzz: x}}"],
    [outputField, "output: {a: {zzz: x}}"],
    [comparison, "steps: {a: {when: {a.b: {zzz: x}}}}"],
  ]) {
    const problem = listProblems(text).find((line) => line.includes("unknown key"));
    expect(problem).toEndWith(`use one of ${Object.keys(properties).join(", ")}`);
  }
  expect(Object.keys(comparison.properties)).toEqual(OPERATORS);
  const enumValues = [param.properties.type, outputField.properties.type, route.properties.policy].map(
    (key) => key.enum,
  );
  expect(enumValues).toEqual([PARAM_TYPES, OUTPUT_TYPES, POLICIES]);
  for (const { properties } of [schema, step, route])
    expect(Object.keys(properties).filter((key) => !properties[key].description)).toEqual([]);
});

function* walkMappings(value) {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return;
  yield value;
  for (const inner of Object.values(value)) yield* walkMappings(inner);
}

test("the JSON Schema and the parser agree on the built-ins, and on every small edit of them", () => {
  // Errors that JSON Schema cannot detect: invalid references, and values whose type is declared elsewhere.
  const beyondSchema = /there is no|has no output|to needs|\.(default|when\..*): must be/;
  const additions = {
    zzz: "x",
    run: "x",
    prompt: "x",
    agent: "x",
    choices: ["x"],
    timeout: "soon",
    task: "x",
    commits: "x",
  };
  let rejectedCount = 0;
  for (const text of builtIns) {
    const document = parse(text);
    expect([listProblems(text), matchesSchema(document)]).toEqual([[], true]);
    const compareValidators = () => {
      const edited = stringify(document);
      const accepted = listProblems(edited).every((problem) => beyondSchema.test(problem));
      expect({ edited, accepted: matchesSchema(document) }).toEqual({ edited, accepted });
      if (!accepted) rejectedCount++;
    };
    for (const mapping of [...walkMappings(document)]) {
      for (const [key, value] of Object.entries(mapping)) {
        delete mapping[key];
        compareValidators();
        mapping[key] = value;
      }
      for (const [key, value] of Object.entries(additions).filter(([key]) => !(key in mapping))) {
        mapping[key] = value;
        compareValidators();
        delete mapping[key];
      }
    }
  }
  expect(rejectedCount).toBeGreaterThan(300);
});

test("precedence is repo, home, built-in; an invalid file is reported with all of its errors", async () => {
  await using lab = await createRepoLab();
  const createEchoDefinition = (word: string) => `steps:\n  a:\n    run: |\n      :\n      echo ${word}\n`;
  const getStepSummary = async () => (await runWorkflow(lab, "--def", "Greet")).step.a.summary;
  writeDefinition(lab, "greet", createEchoDefinition("home"));
  expect(await getStepSummary()).toBe("home");
  const file = lab.writeFile(
    "work/app/.gitmoot/workflows/greet.yml",
    `\uFEFF${createEchoDefinition("repo").replaceAll("\n", "\r\n")}`,
  );
  expect(await getStepSummary()).toBe("repo");
  expect(await lab.runGitmoot("workflow", "validate", file)).toContain("is valid");

  lab.writeFile(file, "steps:\n  a: {run: x, needs: z, colour: red}\n");
  const listOutput = await lab.tryGitmoot("workflow", "list");
  expect(listOutput.stdout).not.toContain("greet");
  for (const { stderr } of [
    listOutput,
    await lab.tryGitmoot("run", "--def", "greet"),
    await lab.tryGitmoot("workflow", "validate", file),
  ]) {
    expect(stderr).toMatch(
      /greet\.yml.*\n {2}steps\.a\.colour: unknown key.*\n {2}steps\.a\.needs: there is no step z/,
    );
  }
});

test("validate rejects a FIFO, a missing file, an oversized file and an unknown runtime", async () => {
  await using lab = await createRepoLab();
  const getValidationResult = async (file: string) => {
    const { code, stdout } = await lab.tryGitmoot("workflow", "validate", file, "--json");
    return [code, ...JSON.parse(stdout).errors];
  };
  await lab.runCommandOrThrow(["mkfifo", lab.resolvePath("pipe.yaml")]);
  expect(await getValidationResult(lab.resolvePath("pipe.yaml"))).toEqual([1, "it is not a file"]);
  expect(await getValidationResult("gone.yaml")).toEqual([1, "there is no such file"]);
  expect(await getValidationResult(writeDefinition(lab, "big", "#".repeat(300_000)))).toEqual([
    1,
    expect.stringContaining("big.yaml is larger than 256 KiB"),
  ]);
  const typo = writeDefinition(lab, "typo", { steps: { a: { prompt: "x", runtime: "cluade" } } });
  expect(await getValidationResult(typo)).toEqual([
    1,
    expect.stringContaining("steps.a.runtime: must be one of claude"),
  ]);
  expect(JSON.parse(await lab.runGitmoot("workflow", "schema"))).toEqual(schema);
});

test("the manual's examples are valid", () => {
  const examples = [...readFileSync(join(root, "docs/workflows.md"), "utf8").matchAll(/```yaml\n(.*?)```/gs)];
  expect(examples.map(([, text]) => [listProblems(text), matchesSchema(parse(text))])).toEqual([
    [[], true],
    [[], true],
  ]);
});
