import { join } from "node:path";
import type { Grants } from "./grants.ts";
import { buildScratchEnv } from "./scratch.ts";

const formatSubpathFilters = (paths: string[]): string[] => paths.map((path) => `(subpath ${JSON.stringify(path)})`);

/** A rule without filters would apply to everything. */
function formatRule(action: string, filters: string[]): string[] {
  return filters.length > 0 ? [`(${action} ${filters.join(" ")})`] : [];
}

/** A profile for macOS's sandbox-exec, in which the last rule that matches wins. */
export function buildSeatbeltProfile({ read, write, network }: Grants): string {
  const writableFilters = formatSubpathFilters([write.scratch, ...write.directories]);
  const cliFilters = write.cliDirectories.flatMap(({ dir, persistent = [], transient = [], lockedFiles = [] }) => [
    ...formatSubpathFilters([...persistent, ...transient, ...lockedFiles].map((name) => join(dir, name))),
    `(require-all ${formatSubpathFilters([dir])} (regex #"[.-](lock|tmp)[^/]*$"))`,
  ]);
  return [
    "(version 1)",
    "(allow default)",
    "(deny file-write* appleevent-send lsopen job-creation signal)",
    "(allow signal (target same-sandbox))",
    '(allow file-write* (regex #"^/dev/(null|zero|tty.*|ptmx|dtracehelper|fd/.*|std(out|err))$"))',
    ...formatRule("allow file-write*", [...writableFilters, ...cliFilters]),
    ...formatRule("deny file-write*", formatSubpathFilters(write.readOnly)),
    ...formatRule("deny file-read* file-write*", formatSubpathFilters(read.hidden)),
    "(deny network-outbound)",
    ...formatRule("allow network-outbound", writableFilters),
    ...(network ? ['(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))'] : []),
  ].join("\n");
}

export function buildSeatbeltArguments(grants: Grants): string[] {
  const variables = Object.entries(buildScratchEnv(grants.write.scratch)).map((variable) => variable.join("="));
  return ["-p", buildSeatbeltProfile(grants), "/usr/bin/env", ...variables];
}
