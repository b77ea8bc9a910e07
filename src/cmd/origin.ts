import type { JobOrigin } from "../engine/index.ts";
import { getOwnProcessId } from "../platform/identity.ts";

/** Returns the origin of work that a command starts. This process runs it, unless `--background` is given. */
export function getCliOrigin({ background }: { background: boolean }): JobOrigin {
  return { sender: "local", source: { kind: "cli" }, owner: background ? null : getOwnProcessId() };
}
