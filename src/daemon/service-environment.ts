// A service starts with almost no environment. It gets the installing shell's settings from its service file, and its
// secrets from `service.env`, which only the user writes.
import { existsSync } from "node:fs";
import { delimiter, isAbsolute } from "node:path";
import { parseEnv } from "node:util";
import type { Env } from "../platform/exec.ts";
import { readText } from "../platform/files.ts";
import type { Home } from "../platform/home.ts";
import { buildSelfCommand } from "../platform/self.ts";
import { omitSessionVariables } from "../runtimes/tui/variables.ts";
import { getServiceEnvPath } from "../sandbox/environment.ts";

/** Set in the service file. It tells `daemon run` which service manager started it. */
export const SERVICE_VARIABLE = "GITMOOT_SERVICE";

/** Settings of gitmoot, git, the agent CLIs and their providers, the network, the locale and common toolchains. */
const SETTING_NAME = new RegExp(
  [
    /^(?:GITMOOT|GH|GITHUB|GIT|CLAUDE|ANTHROPIC|CODEX|OPENAI|KIMI|MOONSHOT|PI|OPENCODE|AWS|AZURE|GOOGLE|CLOUD_ML)_/,
    /^(?:NODE|NPM_CONFIG|PIP|UV|CARGO|RUSTUP|JAVA|SSL|LC|DISABLE)_|_PROXY$|_(?:BASE_URL|ENDPOINT|TIMEOUT_MS|HOME|CA_BUNDLE|AUTH_SOCK)$/,
    /^(?:PATH|LANG|LANGUAGE|TZ|EMAIL|DOCKER_HOST|GO(?:PROXY|PRIVATE|FLAGS)|IS_SANDBOX)$/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "i",
);
/** These describe one terminal, login session, job or git command, and would be stale in the service. */
const TRANSIENT_NAME =
  /^(?:_|(?:OLD)?PWD|\w+_TTY|TMUX\w*|TERMINFO\w*|VSCODE_\w+|XAUTHORITY|XDG_RUNTIME_DIR|CLAUDE_CODE_(?:ENTRYPOINT|SSE_PORT|SESSION\w*)|CODEX_(?:SANDBOX\w*|THREAD_ID)|GIT_(?:DIR|WORK_TREE|INDEX_FILE|CONFIG_(?:COUNT|PARAMETERS|(?:KEY|VALUE)_\d+))|GITMOOT_(?:SERVICE|SESSION\w*|JOB_ID|ACTION|REPO|PR|PROMPT_FILE|ARTIFACTS|RESULTS|CHECKOUT))$/;
const SECRET_NAME =
  /(?:^|_)(?:\w*TOKEN|SECRETS?|PASS(?:WORD|WD|PHRASE)?|PWD|PAT|\w*KEY|_AUTH|CREDENTIALS?|HEADERS|COOKIE)(?:_|$)/i;
/** `user:password@host`, with or without a scheme, or `https://token@host`. */
const URL_CREDENTIALS = /[^\s/:@]+:[^\s/@]+@|https?:\/\/[^\s/@]+@/;
/** launchd gives each login its own SSH agent socket and temporary directory. */
const LAUNCHD_PATH = /^(?:\/private)?\/(?:(?:tmp|var\/run)\/com\.apple\.launchd\.|var\/folders\/\w+\/\w+\/T\/?$)/;

/** A value that is a path, such as `JAVA_HOME` or `SSH_AUTH_SOCK`, configures a tool, whatever its name. */
function isSetting(name: string, value: string): boolean {
  return !TRANSIENT_NAME.test(name) && !LAUNCHD_PATH.test(value) && (SETTING_NAME.test(name) || isExistingPath(value));
}

function isExistingPath(value: string): boolean {
  return value.split(delimiter).some((path) => isAbsolute(path) && existsSync(path));
}

function isSecret(name: string, value: string): boolean {
  return URL_CREDENTIALS.test(value) || (SECRET_NAME.test(name) && !isExistingPath(value));
}

function listEntries(env: Env): [string, string][] {
  return Object.entries(env).flatMap(([name, value]): [string, string][] => (value ? [[name, value]] : []));
}

/** Returns the variables of `env` for the service file. None is or contains a secret. */
export function listServiceVariables(env: Env, manager: "systemd" | "launchd"): [string, string][] {
  const entries = listEntries(omitSessionVariables(env));
  const secrets = entries.flatMap(([name, value]) => (isSecret(name, value) && value.length >= 8 ? value : []));
  // A weak password, such as "postgres", may occur in PATH by chance.
  const containsSecret = (value: string): boolean =>
    secrets.some((text) => value.includes(text)) && !isExistingPath(value);
  const settings = entries.filter(
    ([name, value]) => isSetting(name, value) && !isSecret(name, value) && !containsSecret(value),
  );
  return [...settings, [SERVICE_VARIABLE, manager]];
}

function readServiceEnv(home: Home): Env {
  return parseEnv(readText(getServiceEnvPath(home)) ?? "");
}

/** Returns the names of the secrets in `env` that the service may need, and that `service.env` does not set. */
export function listMissingSecretNames(home: Home, env: Env): string[] {
  const serviceEnv = readServiceEnv(home);
  return listEntries(env)
    .filter(([name, value]) => (isSetting(name, value) || name.endsWith("_API_KEY")) && isSecret(name, value))
    .flatMap(([name]) => (name in serviceEnv ? [] : name));
}

/** Gives this process the variables of `service.env`, if launchd started it. systemd reads that file itself. */
export function loadServiceEnv(home: Home): void {
  const serviceEnv = process.env[SERVICE_VARIABLE] === "launchd" ? readServiceEnv(home) : {};
  if (Object.keys(serviceEnv).length === 0) return;
  Object.assign(process.env, serviceEnv, { [SERVICE_VARIABLE]: "loaded" });
  // The runtime reads some variables, such as its CA certificates, only when it starts. Deno has no `execve`.
  const argv = buildSelfCommand(...process.argv.slice(2));
  process.execve?.(argv[0], argv, { ...process.env });
}
