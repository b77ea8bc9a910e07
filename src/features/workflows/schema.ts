// The workflow definition format. The parser, its types and the JSON Schema for editors all derive from this schema.
// A rule between keys is a function, which zod cannot convert, so its JSON Schema keywords are written next to it.
import * as z from "zod/mini";
import { createEnumSchema, durationSchema } from "../../config/schema.ts";
import { OUTPUT_TYPES } from "../../db/schema/runs.ts";
import { NAME_HINT, NAME_PATTERN, POLICIES } from "../../platform/vocabulary.ts";
import { describeType, getEnvValueProblem, PARAM_TYPES, parseValue, type ValueType } from "./values.ts";
import {
  annotateSchema,
  createFieldsSchema,
  createListSchema,
  createMapSchema,
  createShorthandSchema,
  type Fields,
  type JsonSchemaKeywords,
  type ReportProblem,
} from "./yaml-schemas.ts";

export const REFERENCE_PATTERN = /^([\w-]+)\.([\w-]+)$/;
const ID_PATTERN = /^[A-Za-z0-9][\w-]{0,63}$/;
/** A value under one of these names would choose what a step's shell or agent runs, or where it connects. */
const RESERVED_VARIABLE_PATTERN =
  /^(PATH|HOME|PWD|IFS|ENV|CDPATH|SHELL|SHELLOPTS|PS4|TMPDIR|ZDOTDIR|NODE_(OPTIONS|PATH)|PYTHON(PATH|HOME|STARTUP)|(HTTPS?|ALL)_PROXY|(https?|all)_proxy|(GITMOOT|GIT|LD|DYLD|BASH|XDG|ANTHROPIC|OPENAI|CLAUDE|CODEX|KIMI|OPENCODE)_\w*)$/;
const PROMPT_ONLY_KEYS = ["agent", "runtime", "model", "effort", "policy"] as const;
const FLAT_ONLY_KEYS = ["task", "routes", "output"] as const;

function createOptionalSchema<T extends z.ZodMiniType>(
  schema: T,
  description: string,
  keywords?: JsonSchemaKeywords,
): z.ZodMiniOptional<T> {
  return annotateSchema(z.optional(schema), { description, ...keywords });
}

const forbidKeys = (keys: readonly string[]): JsonSchemaKeywords => ({
  not: { anyOf: keys.map((key) => ({ required: [key] })) },
});

// Scalars. An editor's YAML parser reads `1` and `true` as a number and a boolean, where `readDocument` reads strings.

const ANY_SCALAR: JsonSchemaKeywords = { type: ["string", "number", "boolean"] };
const textSchema = z.string("must be text");
const createPatternSchema = (pattern: RegExp, message: string): z.ZodMiniString<string> =>
  textSchema.check(z.regex(pattern, message));
const createNonBlankSchema = (): z.ZodMiniString<string> =>
  textSchema.check(
    z.regex(/\S/, "must not be blank"),
    z.refine((value) => !getEnvValueProblem(value), "must be 100 kB at most, without NUL characters"),
  );
const nonBlankSchema = createNonBlankSchema();
const nameSchema = createPatternSchema(NAME_PATTERN, `must be ${NAME_HINT}`);
const settingSchema = createPatternSchema(/^[^\s\p{Cc}-][^\p{Cc}]{0,199}$/u, "must be a name on one line");
const fileNameSchema = createPatternSchema(
  /^(?!\.\.?$)[^/\\\p{Cc}]{1,80}$/u,
  "must be a file name of up to 80 characters, without a directory",
);
const idSchema = annotateSchema(
  textSchema.check(
    z.regex(ID_PATTERN, "an id is up to 64 letters, digits, dashes and underscores"),
    z.refine((id) => id !== "params", "this id is taken: params.X names a param"),
  ),
  { not: { const: "params" } },
);
const variableSchema = textSchema.check(
  z.regex(/^[A-Za-z]\w{0,63}$/, "a name is up to 64 letters, digits and underscores, a letter first"),
  z.refine((name) => !RESERVED_VARIABLE_PATTERN.test(name), {
    error: ({ input }) => `$${input} controls the step's own programs; choose another name`,
  }),
);
const REFERENCE_MESSAGE = "must refer to params.NAME or step.field";
const referenceSchema = z.string(REFERENCE_MESSAGE).check(z.regex(REFERENCE_PATTERN, REFERENCE_MESSAGE));
const timeoutSchema = annotateSchema(durationSchema.check(z.refine((ms) => ms > 0, "must be longer than 0")), {
  pattern: "^(\\d+(\\.\\d+)?(ms|[dhms]) ?)+$",
  examples: ["30s", "20m", "1h30m"],
});
const booleanSchema = z.pipe(
  z.transform((value: unknown): unknown => parseValue({ type: "bool" }, value) ?? value),
  z.boolean("must be true or false"),
);
/** A value whose type a param or an output field declares. A rule checks it against that type. */
const valueSchema = annotateSchema(z.unknown(), ANY_SCALAR);

// Params and outputs

/** Returns the valid part of a type declaration, for rules. Returns undefined if `type` is invalid. */
export function getValidType({ type, choices }: ValueType): ValueType | undefined {
  if (![...PARAM_TYPES, ...OUTPUT_TYPES].includes(type)) return undefined;
  return { type, choices: choices?.filter((choice) => typeof choice === "string") };
}

const choicesSchema = createOptionalSchema(
  createListSchema(annotateSchema(createNonBlankSchema(), ANY_SCALAR)),
  "What an enum may be",
  { minItems: 1 },
);

function checkChoices(declaration: ValueType, report: ReportProblem): void {
  const { type, choices } = declaration;
  if (type === "enum" && !choices?.length) report(["choices"], "must list what an enum may be");
  if (type !== "enum" && choices && getValidType(declaration)) report(["choices"], "is only for type enum");
}
const CHOICES_KEYWORDS: JsonSchemaKeywords = {
  anyOf: [
    { properties: { type: { const: "enum" } }, required: ["type", "choices"] },
    { properties: { type: { not: { const: "enum" } }, choices: false } },
  ],
};

const paramSchema = annotateSchema(
  createFieldsSchema(
    {
      type: annotateSchema(z._default(createEnumSchema(PARAM_TYPES), "string"), { default: "string" }),
      default: createOptionalSchema(valueSchema, "Without one, the param is required"),
      description: z.optional(textSchema),
      choices: choicesSchema,
      secret: createOptionalSchema(
        booleanSchema,
        "Hide its value on the run's page, in exports and in commit messages",
      ),
    },
    (param, report) => {
      checkChoices(param, report);
      const type = getValidType(param);
      if (type && param.default !== undefined && parseValue(type, param.default) === undefined)
        report(["default"], `must be ${describeType(type)}`);
    },
  ),
  { type: ["object", "null"], ...CHOICES_KEYWORDS },
);

const outputFieldShape = {
  type: createEnumSchema(OUTPUT_TYPES),
  description: z.optional(textSchema),
  choices: choicesSchema,
};
const outputSchema = createOptionalSchema(
  createMapSchema(
    createPatternSchema(ID_PATTERN, "a field's name is up to 64 letters, digits, dashes and underscores"),
    createShorthandSchema(
      "type",
      z.enum(OUTPUT_TYPES.filter((type) => type !== "enum")),
      annotateSchema(createFieldsSchema(outputFieldShape, checkChoices), CHOICES_KEYWORDS),
    ),
  ),
  "The fields that it must return as `outputs`",
);

// Routes and steps

const routeShape = {
  agent: createOptionalSchema(nameSchema, "A registered agent or agent type"),
  runtime: createOptionalSchema(
    nameSchema.check(z.refine((name) => name.toLowerCase() !== "shell", "use run for a shell command")),
    "A bare runtime. With neither agent nor runtime, the first that is installed",
    { examples: ["claude", "codex", "kimi", "pi", "opencode"], not: { const: "shell" } },
  ),
  model: createOptionalSchema(settingSchema, "The model, as the runtime names it"),
  effort: createOptionalSchema(settingSchema, "Reasoning effort, such as low, medium or high"),
  policy: createOptionalSchema(
    createEnumSchema(POLICIES),
    "What the agent may change. By default read-only, or workspace-write in a step that commits",
  ),
  timeout: createOptionalSchema(timeoutSchema, "The longest that it may run"),
  silence_timeout: createOptionalSchema(timeoutSchema, "The longest that it may print nothing", { default: "20m" }),
};
export type RouteDocument = Fields<typeof routeShape>;

function checkAssignee({ agent, runtime }: RouteDocument, report: ReportProblem): void {
  if (agent !== undefined && runtime !== undefined) report(["runtime"], "cannot stand beside agent, which has its own");
}
const ASSIGNEE_KEYWORDS: JsonSchemaKeywords = { not: { required: ["agent", "runtime"] } };

const routeSchema = annotateSchema(createFieldsSchema(routeShape, checkAssignee), {
  type: ["object", "null"],
  ...ASSIGNEE_KEYWORDS,
});

const boundSchema = annotateSchema(z.optional(valueSchema), { type: "integer" });
const comparisonSchema = createFieldsSchema(
  {
    eq: z.optional(valueSchema),
    ne: z.optional(valueSchema),
    lt: boundSchema,
    lte: boundSchema,
    gt: boundSchema,
    gte: boundSchema,
    in: z.optional(createListSchema(valueSchema)),
  },
  (comparison, report, hasProblems) => {
    if (!hasProblems && Object.keys(comparison).length === 0) report([], "must say what to compare it with");
  },
  // If a null operand counted as absent, the step would run without that condition.
  { keepsNull: true },
);
export type ComparisonDocument = z.infer<typeof comparisonSchema>;

const stepSchema = annotateSchema(
  createFieldsSchema(
    {
      prompt: createOptionalSchema(nonBlankSchema, "What the agent is asked"),
      run: createOptionalSchema(nonBlankSchema, "A command for sh, in place of a prompt", {
        type: ["string", "boolean"],
      }),
      needs: createOptionalSchema(createListSchema(textSchema), "Steps that must succeed first"),
      inputs: createOptionalSchema(
        createMapSchema(variableSchema, referenceSchema),
        "Variables, each from params.NAME or step.field",
      ),
      when: createOptionalSchema(
        createMapSchema(
          referenceSchema,
          createShorthandSchema("eq", valueSchema, annotateSchema(comparisonSchema, { minProperties: 1 })),
        ),
        "The step is skipped unless all of these hold",
      ),
      output: outputSchema,
      artifacts: createOptionalSchema(
        createListSchema(fileNameSchema),
        "Files that it must write to $GITMOOT_ARTIFACTS",
      ),
      commits: createOptionalSchema(booleanSchema, "Commit its changes, and pass them on to the steps that need it"),
      ...routeShape,
    },
    (step, report) => {
      checkAssignee(step, report);
      if ((step.prompt === undefined) === (step.run === undefined)) report([], "must have either prompt or run");
      else if (step.run !== undefined) {
        for (const key of PROMPT_ONLY_KEYS)
          if (step[key] !== undefined) report([key], "is for a step with a prompt, not one with run");
      }
      if (step.commits === true && step.policy === "read-only")
        report(["policy"], "cannot be read-only in a step that commits");
    },
  ),
  {
    ...ASSIGNEE_KEYWORDS,
    oneOf: [{ required: ["prompt"] }, { required: ["run"] }],
    dependencies: { run: forbidKeys(PROMPT_ONLY_KEYS) },
  },
);
export type StepDocument = z.infer<typeof stepSchema>;

/** The mapping of `steps` or `routes`. Ids name files, and some file systems ignore letter case. */
function createIdMapSchema<T>(entrySchema: z.ZodMiniType<T>): z.ZodMiniType<Map<string, T>> {
  const schema = createMapSchema(idSchema, entrySchema, (entries, report) => {
    if (entries.size === 0) report([], "must have at least one entry");
    const lowercaseIds = new Set<string>();
    for (const id of entries.keys()) {
      if (lowercaseIds.has(id.toLowerCase())) report([id], "differs from another id only in letter case");
      lowercaseIds.add(id.toLowerCase());
    }
  });
  return annotateSchema(schema, { minProperties: 1 });
}

export const definitionSchema = annotateSchema(
  createFieldsSchema(
    {
      description: createOptionalSchema(textSchema, "One line for lists"),
      params: createOptionalSchema(createMapSchema(variableSchema, paramSchema), "What a run is given"),
      task: createOptionalSchema(
        nonBlankSchema,
        "A flat definition's prompt, which every route gets with all the params",
      ),
      routes: createOptionalSchema(
        z.union([z.literal("installed"), createIdMapSchema(routeSchema)]),
        "Who does the task, each on their own. `installed` stands for every runtime that is installed",
      ),
      output: outputSchema,
      steps: createOptionalSchema(createIdMapSchema(stepSchema), "A workflow's steps, by id"),
    },
    (document, report) => {
      const { steps, task, routes } = document;
      if (steps) {
        for (const key of FLAT_ONLY_KEYS)
          if (document[key] !== undefined) report([key], "is for a flat definition, and cannot stand beside steps");
      } else if (task === undefined && routes === undefined) report([], "must have either steps, or task with routes");
      else if (task === undefined) report(["task"], "is required beside routes");
      else if (routes === undefined) report(["routes"], "is required beside task");
    },
  ),
  {
    title: "gitmoot workflow definition",
    oneOf: [
      { required: ["task", "routes"], ...forbidKeys(["steps"]) },
      { required: ["steps"], ...forbidKeys(FLAT_ONLY_KEYS) },
    ],
  },
);
export type DefinitionDocument = z.infer<typeof definitionSchema>;
export type ParamDocument = z.infer<typeof paramSchema>;
