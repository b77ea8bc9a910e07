import { defineCommandGroup } from "../define.ts";
import { labLifecycleCommands } from "./lifecycle.ts";
import { labOperationCommands } from "./operations.ts";

export default defineCommandGroup(
  "Throwaway environments in which to try gitmoot, with no account and nothing at stake",
  {
    ...labLifecycleCommands,
    ...labOperationCommands,
  },
);
