import { lstatSync } from "node:fs";
import { join } from "node:path";
import type { RunStep } from "../../db/schema/runs.ts";
import type { Home } from "../../platform/home.ts";
import { getStepArtifactsDirectory } from "./lookup.ts";

export interface Artifact {
  name: string;
  path: string;
  size: number;
}

/**
 * Returns the declared artifacts of `step` that are regular files. A symlink could point to any of the user's files.
 */
export function listStepArtifacts(home: Home, step: RunStep): Artifact[] {
  const { artifacts } = step.spec;
  const artifactsDirectory = getStepArtifactsDirectory(home, step);
  if (artifacts.length === 0 || !lstatSync(artifactsDirectory, { throwIfNoEntry: false })?.isDirectory()) return [];
  return artifacts.flatMap((name) => {
    const path = join(artifactsDirectory, name);
    const stat = lstatSync(path, { throwIfNoEntry: false });
    return stat?.isFile() ? { name, path, size: stat.size } : [];
  });
}
