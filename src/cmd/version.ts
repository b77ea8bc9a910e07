import { commit, engine, version } from "../platform/self.ts";
import { defineCommand, jsonFlag } from "./define.ts";
import { printJson, printLines } from "./output.ts";

export default defineCommand({
  description: "Print the version",
  examples: ["gitmoot version"],
  args: { json: jsonFlag },
  run({ json }) {
    if (json) printJson({ version, commit, engine });
    else printLines(`gitmoot ${version} (${commit}, ${engine})`);
  },
});
