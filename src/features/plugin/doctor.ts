import { existsSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { findExecutable } from "../../platform/exec.ts";
import type { Home } from "../../platform/home.ts";
import { BUILT_IN_RUNTIMES } from "../../runtimes/registry.ts";
import { readObject } from "../../runtimes/state.ts";
import { getMarketplace } from "./install.ts";
import {
  getPluginManifestPath,
  getPluginPackagePath,
  hasCurrentSkill,
  type PluginTarget,
  readPluginManifest,
} from "./package.ts";

export interface PluginCheck {
  runtime: PluginTarget;
  name: string;
  status: "ok" | "warn" | "fail";
  ok: boolean;
  required: boolean;
  detail: string;
}

/** A package that was never built is a failure if `isRequested`, and otherwise a warning. */
export function checkPlugin(home: Home, runtime: PluginTarget, isRequested: boolean): PluginCheck[] {
  const dir = getPluginPackagePath(home, runtime);
  const isBuilt = existsSync(dir);
  const marketplace = getMarketplace(home, runtime);
  const cliPath = findExecutable(runtime);
  const installHint = `run gitmoot plugin install ${runtime}`;
  const repairHint = isBuilt ? `${installHint} --force` : installHint;
  const manifest = getPluginManifestPath(dir, runtime);

  const createCheck = (
    name: string,
    ok: boolean,
    required: boolean,
    successDetail: string,
    failureDetail: string,
  ): PluginCheck => {
    const status = ok ? "ok" : required ? "fail" : "warn";
    return { runtime, name, status, ok, required, detail: ok ? successDetail : failureDetail };
  };
  const isRequired = isBuilt || isRequested;
  const isListed = isDeepStrictEqual(readObject(marketplace.file), marketplace.content);
  return [
    createCheck("package", isBuilt, isRequired, dir, `${dir} is not built; ${installHint}`),
    createCheck(
      "manifest",
      readPluginManifest(dir, runtime)?.name === "gitmoot",
      isRequired,
      manifest,
      `missing or invalid; ${repairHint}`,
    ),
    createCheck(
      "copied-skill",
      hasCurrentSkill(dir),
      isRequired,
      "matches this gitmoot",
      `missing, edited or out of date; ${repairHint}`,
    ),
    createCheck(
      "marketplace-path",
      isListed,
      existsSync(marketplace.file),
      marketplace.root,
      `${marketplace.file} does not list the package; ${installHint}`,
    ),
    createCheck(
      "runtime-cli",
      !!cliPath,
      false,
      cliPath ?? "",
      `${runtime} is not on PATH; ${BUILT_IN_RUNTIMES[runtime].installHint}, then ${installHint}`,
    ),
  ];
}
