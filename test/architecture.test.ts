import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { REFERENCE_PATH, renderCommandReference } from "../scripts/reference.ts";
import { root } from "./support/binary.ts";

/** Every layer but `platform` may import these. */
const BASE_LAYERS = ["platform", "config"];
const DOMAIN_LAYERS = ["engine", "agents", "repos", "runtimes", "sandbox", "git", "db"];
const FEATURE_IMPORTS = ["features", "forge", ...DOMAIN_LAYERS];
const FEATURES = ["delegation", "plugin", "tasks", "threads", "workflows"].map((name) => `features/${name}`);
const APP_IMPORTS = [...FEATURES, ...FEATURE_IMPORTS, "pty"];

/** What each layer may import. `features` is the files that all features share. docs/architecture.md shows this. */
const ALLOWED_IMPORTS = {
  cmd: ["smoke", "lab", "daemon", "web", "ingress", "app", ...APP_IMPORTS],
  smoke: ["lab", "runtimes"],
  lab: ["app", "features/workflows", "runtimes", "sandbox"],
  daemon: ["web", "ingress", "app", ...DOMAIN_LAYERS],
  web: ["app", ...APP_IMPORTS],
  ingress: ["app", ...FEATURES, ...FEATURE_IMPORTS],
  app: [...APP_IMPORTS, "forge/github"],
  ...Object.fromEntries(FEATURES.map((feature) => [feature, FEATURE_IMPORTS])),
  features: ["engine", "forge", "db"],
  engine: ["agents", "repos", "runtimes", "sandbox", "git", "db"],
  agents: ["repos", "runtimes", "db"],
  repos: ["forge", "git", "db"],
  pty: ["runtimes"],
  runtimes: ["sandbox"],
  "forge/github": ["forge", "git", "db"],
  forge: ["git", "db"],
  sandbox: ["git"],
  git: [],
  db: [],
  config: [],
  platform: [],
};

function getLayer(file) {
  const [first, second] = file.split("/");
  const isNestedLayer = file.split("/").length > 2 && (first === "features" || first === "forge");
  return isNestedLayer ? `${first}/${second}` : first;
}

const sources = [...new Bun.Glob("*/**/*.{ts,tsx,cts,cjs}").scanSync(join(root, "src"))].map((file) => {
  const text = readFileSync(join(root, "src", file), "utf8");
  // Static, dynamic and type-only imports, and re-exports.
  const imports = [...text.matchAll(/(?:from |import\(\s*|require\()"(\.[^"]+)"/g)]
    .map(([, specifier]) => join(dirname(file), specifier))
    .filter((target) => !target.startsWith(".."));
  return { file, layer: getLayer(file), text, imports };
});

/** Returns the imports between two layers for which `isForbidden` is true. */
function listCrossLayerImports(isForbidden) {
  return sources.flatMap(({ file, layer, imports }) =>
    imports
      .filter((target) => getLayer(target) !== layer && isForbidden(layer, target))
      .map((target) => `${file} imports ${target}`),
  );
}

test("every import between layers is in the table", () => {
  expect(new Set(sources.map(({ layer }) => layer))).toEqual(new Set(Object.keys(ALLOWED_IMPORTS)));
  const isForbidden = (layer, target) =>
    layer === "platform" || ![...BASE_LAYERS, ...ALLOWED_IMPORTS[layer]].includes(getLayer(target));
  expect(listCrossLayerImports(isForbidden)).toEqual([]);
});

test("other layers import the engine through its entry file", () => {
  expect(listCrossLayerImports((_, target) => getLayer(target) === "engine" && target !== "engine/index.ts")).toEqual(
    [],
  );
});

test("no files import each other in a cycle, type imports included", () => {
  const importsByFile = new Map(sources.map(({ file, imports }) => [file, imports]));
  const isInCycle = (file) => {
    const reachable = new Set(importsByFile.get(file));
    for (const current of reachable) for (const target of importsByFile.get(current) ?? []) reachable.add(target);
    return reachable.has(file);
  };
  expect([...importsByFile.keys()].filter(isInCycle)).toEqual([]);
});

test("only forge/github and the lab's fake hold paths of GitHub's API", () => {
  const files = sources.filter(
    ({ layer, text }) => !["forge/github", "lab"].includes(layer) && text.includes("`/repos/$"),
  );
  expect(files.map(({ file }) => file)).toEqual([]);
});

test("only the platform layer knows Bun from Deno", () => {
  const runtimeSpecificFiles = sources.filter(
    ({ layer, text }) => layer !== "platform" && /\b(Bun|Deno)\.\w|typeof (Bun|Deno)|"bun:/.test(text),
  );
  expect(runtimeSpecificFiles.map(({ file }) => file)).toEqual([]);
});

test("the command reference is current (npm run docs)", async () => {
  expect(readFileSync(REFERENCE_PATH, "utf8")).toBe(await renderCommandReference());
});
