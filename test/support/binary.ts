import { join } from "node:path";

export const root = join(import.meta.dirname, "../..");
/** The benchmark sets the variable to measure a baseline binary. */
export const binary = process.env.GITMOOT_TEST_BINARY ?? join(root, "dist/gitmoot");
export const onDeno = [join(root, "node_modules/deno/deno"), "run", "-A", join(root, "src/main.ts")];
