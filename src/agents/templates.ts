import { readdirSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { createEnumSchema } from "../config/schema.ts";
import { describeError, GitmootError } from "../platform/errors.ts";
import { readUserFile, writeAtomically } from "../platform/files.ts";
import { ensureStateDirectory, type Home } from "../platform/home.ts";
import { formatKeyPath } from "../platform/text.ts";
import { ACTIONS, type Action, NAME_HINT, NAME_PATTERN } from "../platform/vocabulary.ts";
import { parseYaml } from "../platform/yaml.ts";
import decomposeAndVerify from "./templates/decompose-and-verify.md" with { type: "text" };
import planner from "./templates/planner.md" with { type: "text" };
import reviewPanel from "./templates/review-panel.md" with { type: "text" };
import thermoNuclear from "./templates/thermo-nuclear-code-quality-review.md" with { type: "text" };
import verifier from "./templates/verifier.md" with { type: "text" };

/** The source of each built-in template, including its front matter, by id. */
export const BUILT_IN_TEMPLATES: ReadonlyMap<string, string> = new Map([
  ["planner", planner],
  ["thermo-nuclear-code-quality-review", thermoNuclear],
  ["review-panel", reviewPanel],
  ["decompose-and-verify", decomposeAndVerify],
  ["verifier", verifier],
]);

const MAX_TEMPLATE_BYTES = 256 << 10;

export interface Template {
  id: string;
  name: string;
  description: string;
  capabilities: Action[];
  role?: string;
  /** If false, the `implement` action is forbidden. */
  mutation: boolean;
  /** The text below the front matter. */
  content: string;
  builtIn: boolean;
}

function readFrontMatter(source: string): Omit<Template, "content" | "builtIn"> {
  const text = z.string("is required, as text").check(z.trim(), z.minLength(1, "must not be blank"));
  const splitCommaList = (value: unknown): unknown => (typeof value === "string" ? value.split(",") : value);
  const schema = z.object(
    {
      id: text.check(z.regex(NAME_PATTERN, `must be ${NAME_HINT}`), z.toLowerCase()),
      name: text,
      description: text,
      capabilities: z.pipe(
        z.transform(splitCommaList),
        z
          .array(createEnumSchema(ACTIONS), "is required, as a list like [ask, review]")
          .check(z.minLength(1, "must not be empty")),
      ),
      role: z.optional(text),
      mutation: z._default(z.boolean("must be true or false"), true),
    },
    "must hold id, name, description and capabilities",
  );
  const document = parseYaml(source, { logLevel: "error" });
  if ("problems" in document) {
    const { line, message } = document.problems[0] ?? {};
    // The file's first line is the opening `---`.
    throw new Error(line ? `${message} at line ${line + 1}` : message);
  }
  const parsed = schema.safeParse(document.value);
  if (parsed.success) return parsed.data;
  throw new Error(
    parsed.error.issues.map((issue) => `${formatKeyPath(issue.path)} ${issue.message}`.trim()).join("; "),
  );
}

export function parseTemplate(source: string, file: string): Template {
  const next = "start the file with id, name, description and capabilities between two --- lines";
  const [, frontMatter, body] =
    /^---[ \t]*\n(.*?)^---[ \t]*$(.*)/ms.exec(source.replace(/\r\n?/g, "\n").trimStart()) ?? [];
  if (frontMatter === undefined || !source.trimStart().startsWith("---"))
    throw new GitmootError(`${file} has no front matter`, next);
  const content = body?.trim();
  if (!content) throw new GitmootError(`${file} has no text`, "write the prompt below the front matter");
  try {
    return { ...readFrontMatter(frontMatter), content, builtIn: false };
  } catch (error) {
    throw new GitmootError(`${file}: front matter: ${describeError(error).trim()}`, "correct it and try again");
  }
}

export function readTemplateFile(file: string): string | undefined {
  return readUserFile(file, MAX_TEMPLATE_BYTES);
}

/** Returns the user's template with the id `templateId`, or else the built-in one. */
export function getTemplate(home: Home, templateId: string): Template {
  const id = templateId.toLowerCase();
  const file = join(home.dir, "templates", `${id}.md`);
  const userSource = NAME_PATTERN.test(id) ? readTemplateFile(file) : undefined;
  const source = userSource ?? BUILT_IN_TEMPLATES.get(id);
  if (source === undefined)
    throw new GitmootError(`template ${templateId} not found`, "gitmoot agent template list shows them");
  return { ...parseTemplate(source, file), id, builtIn: userSource === undefined };
}

export function listTemplateIds(home: Home): string[] {
  const userIds = readdirSync(ensureStateDirectory(home, "templates")).flatMap(
    (file) => /^(.+)\.md$/.exec(file)?.[1] ?? [],
  );
  return [...new Set([...BUILT_IN_TEMPLATES.keys(), ...userIds])].sort();
}

export function addTemplate(home: Home, id: string, file: string): Template {
  const source = readTemplateFile(file);
  if (source === undefined) throw new GitmootError(`${file} does not exist`, "pass --file with a Markdown template");
  const template = parseTemplate(source, file);
  if (template.id !== id.toLowerCase()) {
    throw new GitmootError(`${file} has the id ${template.id}, not ${id}`, "use the same id in both places");
  }
  writeAtomically(join(ensureStateDirectory(home, "templates"), `${template.id}.md`), source);
  return template;
}

export interface TemplateDefaults {
  role: string;
  capabilities: Action[];
}

/** Returns the default role and capabilities for an agent or type that uses `template`. */
export function getTemplateDefaults(template: Template | undefined): TemplateDefaults {
  return { role: template?.role ?? "agent", capabilities: template?.capabilities ?? [...ACTIONS] };
}
