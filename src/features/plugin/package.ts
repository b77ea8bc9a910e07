// Defines and writes the plugin package for one runtime.
import { existsSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { BUILT_IN_TEMPLATES } from "../../agents/templates.ts";
import { GitmootError } from "../../platform/errors.ts";
import { readText } from "../../platform/files.ts";
import type { Home } from "../../platform/home.ts";
import { computeShortHash } from "../../platform/ids.ts";
import { version } from "../../platform/self.ts";
import { readObject } from "../../runtimes/state.ts";
import delegation from "./skill/references/delegation.md" with { type: "text" };
import recovery from "./skill/references/recovery.md" with { type: "text" };
import setup from "./skill/references/setup.md" with { type: "text" };
import skill from "./skill/SKILL.md" with { type: "text" };

export const PLUGIN_TARGETS = ["claude", "codex"] as const;
export type PluginTarget = (typeof PLUGIN_TARGETS)[number];

export const PLUGIN_DESCRIPTION = "Give work to other coding agents through gitmoot, and use its templates in the chat";
const SKILL_DIRECTORY = "skills/gitmoot";

/** File contents, keyed by relative path. */
type FileContents = Record<string, string>;

const SKILL_FILES: FileContents = {
  "SKILL.md": skill,
  "references/delegation.md": delegation,
  "references/recovery.md": recovery,
  "references/setup.md": setup,
  ...Object.fromEntries([...BUILT_IN_TEMPLATES].map(([id, text]) => [`templates/${id}.md`, text])),
};

export function getPluginPackagePath(home: Home, target: PluginTarget): string {
  return join(home.dir, "plugins/build", target, "gitmoot");
}

export function getPluginManifestPath(dir: string, target: PluginTarget): string {
  return join(dir, `.${target}-plugin/plugin.json`);
}

export function writeJson(path: string, value: object): void {
  writeText(path, `${JSON.stringify(value, null, 2)}\n`);
}

function writeText(path: string, text: string): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeFileSync(path, text);
}

function hashFiles(files: FileContents): string {
  return computeShortHash(JSON.stringify(Object.entries(files).sort()), 8);
}

function readSkillFiles(dir: string): FileContents {
  const skillDirectory = join(dir, SKILL_DIRECTORY);
  const entries = existsSync(skillDirectory)
    ? readdirSync(skillDirectory, { recursive: true, withFileTypes: true })
    : [];
  const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  return Object.fromEntries(paths.map((path) => [relative(skillDirectory, path), readText(path) ?? ""]));
}

export function hasCurrentSkill(dir: string): boolean {
  return hashFiles(readSkillFiles(dir)) === hashFiles(SKILL_FILES);
}

export function readPluginManifest(dir: string, target: PluginTarget): { name?: string; version?: string } | undefined {
  return readObject(getPluginManifestPath(dir, target));
}

/** Whether `dir` is empty, or contains an unmodified package built by any version of gitmoot. */
function isReplaceable(dir: string, target: PluginTarget): boolean {
  if (!existsSync(dir) || readdirSync(dir).length === 0) return true;
  return readPluginManifest(dir, target)?.version?.endsWith(`+${hashFiles(readSkillFiles(dir))}`) ?? false;
}

/** Writes the manifest and the skill. No other file in `dir` is modified, even with `force`. */
export function buildPluginPackage(dir: string, target: PluginTarget, force: boolean): void {
  if (statSync(dir, { throwIfNoEntry: false })?.isFile())
    throw new GitmootError(`${dir} is a file`, "pass --out with a directory");
  if (!force && !isReplaceable(dir, target)) {
    throw new GitmootError(
      `${dir} contains files that gitmoot did not build`,
      "pass --force to overwrite its manifest and skill",
    );
  }
  rmSync(join(dir, SKILL_DIRECTORY), { recursive: true, force: true });
  for (const [name, text] of Object.entries(SKILL_FILES)) writeText(join(dir, SKILL_DIRECTORY, name), text);
  writeJson(getPluginManifestPath(dir, target), {
    name: "gitmoot",
    // Codex caches a plugin by its version, which must therefore change with the skill.
    version: `${version}+${hashFiles(SKILL_FILES)}`,
    description: PLUGIN_DESCRIPTION,
    ...(target === "claude" ? { author: { name: "gitmoot" } } : { skills: "./skills/" }),
  });
}
