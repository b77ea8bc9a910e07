// Gives git a host's GitHub token when the user's own git configuration has no credentials that work there.
import type { Env, ExecResult } from "../platform/exec.ts";
import { clearTokenCache, findToken, getApiUrl, isDefaultHost } from "./hosts.ts";

/** What one git process needs to authenticate. Both parts are passed in its environment. */
export interface GitCredentials {
  config: (readonly [string, string])[];
  env: Env;
}

/** The messages of git and of Git LFS. Each names the URL that needs credentials, after any `insteadOf` or redirect. */
const AUTHENTICATION_ERROR_PATTERN =
  /(?:could not read (?:Username|Password) for|Authentication failed for|Git credentials for) '?(https?:\/\/[^\s']+)/;
const TRANSPORT_COMMANDS = ["clone", "fetch", "ls-remote", "push", "lfs"];

/**
 * The tokens, by origin, that have worked for each repository. Its later transport commands get them at once, which
 * saves a failed try. Another repository on the same origin may have a credential helper for another account.
 */
const tokensByRepository = new Map<string, Map<string, string>>();

function buildCredentials(tokens: Map<string, string>): GitCredentials {
  const credentials: GitCredentials = { config: [], env: {} };
  for (const [index, [origin, token]] of [...tokens].entries()) {
    const variable = `GITMOOT_GIT_TOKEN_${index}`;
    // `echo` is built into the shell, so the token is in no process's argv.
    const helper = `!f() { [ "$1" != get ] || { echo username=x-access-token; echo "password=$${variable}"; }; }; f`;
    // The empty value removes the user's helpers for this origin. Git would ask them to store the token.
    credentials.config.push([`credential.${origin}.helper`, ""], [`credential.${origin}.helper`, helper]);
    credentials.env[variable] = token;
  }
  return credentials;
}

function parseRejectedUrl({ code, stderr }: ExecResult): URL | null {
  return code === 0 ? null : URL.parse(AUTHENTICATION_ERROR_PATTERN.exec(stderr)?.[1] ?? "");
}

/** A token is sent without TLS only to a host whose API is configured to get it that way. */
async function findUrlToken({ protocol, host }: URL): Promise<string | undefined> {
  const isPermitted = protocol === "https:" || (isDefaultHost(host) && getApiUrl(host).startsWith("http:"));
  return isPermitted ? findToken(host) : undefined;
}

/** Runs the git subcommand `command` through `run`, and again with the host's token if it failed to authenticate. */
export async function runWithTokenFallback(
  repositoryPath: string,
  command: string,
  run: (credentials: GitCredentials) => Promise<ExecResult>,
): Promise<ExecResult> {
  const isTransport = TRANSPORT_COMMANDS.includes(command);
  const cachedTokens = isTransport ? tokensByRepository.get(repositoryPath) : undefined;
  const tokens = new Map(cachedTokens);
  let result = await run(buildCredentials(tokens));
  for (let url = parseRejectedUrl(result); url; url = parseRejectedUrl(result)) {
    if (tokens.has(url.origin)) {
      tokensByRepository.delete(repositoryPath);
      clearTokenCache(url.host);
      // A cached token may have been replaced by a new `gh auth login` or by a credential helper.
      return cachedTokens ? runWithTokenFallback(repositoryPath, command, run) : result;
    }
    const token = await findUrlToken(url);
    if (!token) break;
    tokens.set(url.origin, token);
    result = await run(buildCredentials(tokens));
  }
  if (isTransport && result.code === 0 && tokens.size > 0) tokensByRepository.set(repositoryPath, tokens);
  return result;
}
