// Finds workflow definitions. Precedence: the repo, then the gitmoot home, then the built-ins.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { describeError, GitmootError, getErrorCode } from "../../platform/errors.ts";
import { readUserFile, rejectDanglingSymlink } from "../../platform/files.ts";
import type { Home } from "../../platform/home.ts";
import { isSameName, truncateText } from "../../platform/text.ts";
import { NAME_HINT, NAME_PATTERN } from "../../platform/vocabulary.ts";
import add from "./built-in/add.yaml" with { type: "text" };
import arith from "./built-in/arith.yaml" with { type: "text" };
import codeReview from "./built-in/code-review.yaml" with { type: "text" };
import doctor from "./built-in/doctor.yaml" with { type: "text" };
import fruits from "./built-in/fruits.yaml" with { type: "text" };
import greet from "./built-in/greet.yaml" with { type: "text" };
import research from "./built-in/research.yaml" with { type: "text" };
import type { Definition, ParsedDefinition } from "./definition.ts";

const BUILT_IN_DEFINITIONS = { add, arith, "code-review": codeReview, doctor, fruits, greet, research };
/** In order of precedence. */
const SOURCES = ["repo", "home", "built-in"] as const;
const MAX_DEFINITION_BYTES = 256 << 10;
const YAML_EXTENSION_PATTERN = /\.ya?ml$/i;

interface DefinitionSource {
  name: string;
  source: (typeof SOURCES)[number];
  /** Null for a built-in. */
  file: string | null;
}

export type CatalogEntry = DefinitionSource & Definition & { text: string };

export interface Catalog {
  definitions: CatalogEntry[];
  /** One warning per invalid file. Its name is absent from `definitions`. */
  warnings: string[];
}

function listDefinitionFiles(directory: string, source: DefinitionSource["source"]): DefinitionSource[] {
  try {
    const files = readdirSync(directory).filter((file) => YAML_EXTENSION_PATTERN.test(file) && !file.startsWith("."));
    return files
      .sort()
      .map((file) => ({ name: file.replace(YAML_EXTENSION_PATTERN, ""), source, file: join(directory, file) }));
  } catch (error) {
    if (getErrorCode(error) === "ENOENT") rejectDanglingSymlink(directory);
    if (getErrorCode(error) === "ENOENT" || getErrorCode(error) === "ENOTDIR") return [];
    throw new GitmootError(`cannot read ${directory}: ${describeError(error)}`, "check its permissions");
  }
}

/** Returns the sources in precedence order. Of several with the same name, it returns only the first. */
function listDefinitionSources(home: Home, checkout: string | undefined): DefinitionSource[] {
  const sources = [
    ...(checkout ? listDefinitionFiles(join(checkout, ".gitmoot/workflows"), "repo") : []),
    ...listDefinitionFiles(join(home.dir, "workflows"), "home"),
    ...Object.keys(BUILT_IN_DEFINITIONS).map((name): DefinitionSource => ({ name, source: "built-in", file: null })),
  ];
  return sources.filter((source) => sources.find(({ name }) => isSameName(name, source.name)) === source);
}

/** Imports the parser lazily, so that a command that reads no definition does not construct the schema. */
async function parseDefinitionText(text: string): Promise<ParsedDefinition & { text: string }> {
  const { parseDefinition } = await import("./definition.ts");
  return { ...parseDefinition(text), text };
}

export async function readDefinition(file: string): Promise<ParsedDefinition & { text: string }> {
  const createFailure = (problem: string): { problems: string[]; text: string } => ({ problems: [problem], text: "" });
  try {
    // A symlink in a repo may point to a device or a FIFO, where a read would never finish.
    if (!statSync(file).isFile()) return createFailure("it is not a file");
    return await parseDefinitionText(readUserFile(file, MAX_DEFINITION_BYTES) ?? "");
  } catch (error) {
    return createFailure(getErrorCode(error) === "ENOENT" ? "there is no such file" : describeError(error));
  }
}

export function formatProblems(problems: readonly string[]): string {
  return problems.map((problem) => `\n  ${problem}`).join("");
}

async function loadDefinition(source: DefinitionSource): Promise<CatalogEntry | { problem: string }> {
  const { name, file } = source;
  if (!NAME_PATTERN.test(name)) return { problem: `${file} is invalid: its name must be ${NAME_HINT}` };
  const parsed = file
    ? await readDefinition(file)
    : await parseDefinitionText(BUILT_IN_DEFINITIONS[name as keyof typeof BUILT_IN_DEFINITIONS]);
  if ("problems" in parsed) return { problem: `${file} is invalid:${formatProblems(parsed.problems)}` };
  return { ...source, ...parsed.definition, text: parsed.text };
}

export async function loadCatalog(home: Home, checkout: string | undefined): Promise<Catalog> {
  const catalog: Catalog = { definitions: [], warnings: [] };
  for (const source of listDefinitionSources(home, checkout)) {
    const entry = await loadDefinition(source);
    if ("problem" in entry) catalog.warnings.push(entry.problem);
    else catalog.definitions.push(entry);
  }
  return catalog;
}

/**
 * Throws if the file that defines `name` is invalid, or if `name` now comes from a source of lower precedence than
 * `minimumSource`. Another definition never runs in place of a broken or deleted one.
 */
export async function getDefinition(
  home: Home,
  checkout: string | undefined,
  name: string,
  minimumSource?: DefinitionSource["source"] | null,
): Promise<CatalogEntry> {
  const sources = listDefinitionSources(home, checkout);
  const source = sources.find((candidate) => isSameName(candidate.name, name));
  const names = sources.map((candidate) => candidate.name).join(", ");
  if (!source) throw new GitmootError(`unknown definition "${truncateText(name, 80)}"`, `use one of ${names}`);
  if (minimumSource && SOURCES.indexOf(source.source) > SOURCES.indexOf(minimumSource)) {
    const next = `restore its file, or start the ${source.source} one with gitmoot run --def ${name}`;
    throw new GitmootError(`the ${minimumSource} definition ${name} no longer exists`, next);
  }
  const entry = await loadDefinition(source);
  if ("problem" in entry) throw new GitmootError(entry.problem, "correct the file");
  return entry;
}
