// Bundles the dashboard's browser code into one file, which the binary embeds and a run from source reads.
import { mkdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { writeAtomically } from "../src/platform/files.ts";
import { BUNDLE_PATH, type Bundle } from "../src/web/bundle.ts";

const uiDirectory = join(import.meta.dirname, "../src/web/ui");

async function buildEntrypoint(entry: string, splitting: boolean): Promise<Bundle["page"]> {
  const { outputs } = await Bun.build({
    entrypoints: [join(uiDirectory, entry)],
    tsconfig: join(import.meta.dirname, "../tsconfig.json"),
    jsx: { runtime: "automatic", importSource: "preact", development: false },
    minify: true,
    splitting,
    naming: { entry: "[name]-[hash].[ext]", chunk: "[name]-[hash].[ext]" },
  });
  const findOutputName = (extension: string): string =>
    basename(
      outputs.find(({ path }) => basename(path).startsWith(basename(entry, ".tsx")) && path.endsWith(extension))
        ?.path ?? "",
    );
  const files = await Promise.all(outputs.map(async (file) => [basename(file.path), await file.text()]));
  return { script: findOutputName(".js"), style: findOutputName(".css"), files: Object.fromEntries(files) };
}

const bundle: Bundle = {
  page: await buildEntrypoint("main.tsx", true),
  offline: await buildEntrypoint("offline.tsx", false),
};
mkdirSync(dirname(BUNDLE_PATH), { recursive: true });
writeAtomically(BUNDLE_PATH, JSON.stringify(bundle));
