// Detects which account an agent CLI would bill, from the environment and the CLI's settings files.
import { join } from "node:path";
import { parse } from "smol-toml";
import { describeError } from "../platform/errors.ts";
import type { Env } from "../platform/exec.ts";
import { readText } from "../platform/files.ts";
import { getClaudeDirectory } from "../runtimes/claude/policy.ts";
import { getCodexDirectory } from "../runtimes/codex/policy.ts";
import { getKimiDirectory } from "../runtimes/kimi/headless.ts";
import { getPiDirectory } from "../runtimes/pi/headless.ts";
import type { AgentCli } from "../runtimes/registry.ts";
import { getCliStateDirectory } from "../runtimes/state.ts";

export const ROUTES = [
  "anthropic-subscription",
  "anthropic-api",
  "openrouter",
  "chatgpt-subscription",
  "openai-api",
  "gateway",
] as const;
export type RouteName = (typeof ROUTES)[number];

export interface ProviderRoute {
  name: RouteName | "unknown";
  /** The base URL's origin, which contains no credentials. */
  origin?: string;
  /** Inconsistencies in the settings. */
  problems: string[];
  /** API keys from settings files, to redact from reports. */
  secrets?: Env;
}

const ROUTES_BY_HOST: Record<string, RouteName> = {
  "api.anthropic.com": "anthropic-api",
  "api.openai.com": "openai-api",
  "openrouter.ai": "openrouter",
  "chatgpt.com": "chatgpt-subscription",
};
const ROUTES_BY_PROVIDER: Record<string, RouteName> = {
  anthropic: "anthropic-api",
  openai: "openai-api",
  openrouter: "openrouter",
  "openai-codex": "chatgpt-subscription",
};

/** Reads a TOML or JSON file, and returns a getter for the string at a key path. */
function loadSettings(...parts: string[]): (...keys: string[]) => string | undefined {
  const path = join(...parts);
  let root: unknown;
  try {
    const text = readText(path)?.trim();
    if (text) root = path.endsWith(".toml") ? parse(text) : JSON.parse(text);
  } catch {
    // The parser's error is dropped: it quotes the invalid line, which may contain an API key.
    throw new Error(`${path} cannot be read`);
  }
  return (...keys) => {
    const value = keys.reduce((node, key) => (node as Record<string, unknown> | undefined)?.[key], root);
    return typeof value === "string" ? value : undefined;
  };
}

function getRouteByUrl(text: string, secret?: string): ProviderRoute {
  const url = URL.parse(text);
  const secrets = { API_KEY: secret };
  if (!url?.protocol.startsWith("http"))
    return { name: "unknown", problems: ["its base URL is not an http(s) URL"], secrets };
  return { name: ROUTES_BY_HOST[url.hostname] ?? "gateway", origin: url.origin, problems: [], secrets };
}

function getRouteByProvider(
  provider: string | undefined,
  url: string | undefined,
  secret: string | undefined,
): ProviderRoute {
  if (url) return getRouteByUrl(url, secret);
  return { name: provider ? (ROUTES_BY_PROVIDER[provider] ?? "gateway") : "unknown", problems: [] };
}

function detectClaudeRoute(env: Env): ProviderRoute {
  const getSetting = loadSettings(getClaudeDirectory(env), "settings.json");
  const getVariable = (name: string): string | undefined => getSetting("env", name) ?? env[name];
  const [url, key, token] = ["ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"].map(getVariable);
  const hasCredentials = Boolean(key || token || getSetting("apiKeyHelper"));
  const usesCloudProvider = ["BEDROCK", "VERTEX", "FOUNDRY"].some((name) => getVariable(`CLAUDE_CODE_USE_${name}`));
  const route = getRouteByProvider(usesCloudProvider ? "cloud" : "anthropic", url, undefined);
  const isDirect = route.name === "anthropic-api";
  const problems = [
    key && token && "ANTHROPIC_API_KEY and ANTHROPIC_AUTH_TOKEN are both set; empty one",
    url && !isDirect && !hasCredentials && "ANTHROPIC_BASE_URL is set without a key, so your login would be sent there",
    isDirect &&
      (key || token)?.startsWith("sk-or-") &&
      "an OpenRouter key is set, but ANTHROPIC_BASE_URL is not OpenRouter's",
  ];
  return {
    ...route,
    name: isDirect && !hasCredentials ? "anthropic-subscription" : route.name,
    problems: [...route.problems, ...problems.filter((problem): problem is string => Boolean(problem))],
    secrets: { ANTHROPIC_API_KEY: key, ANTHROPIC_AUTH_TOKEN: token },
  };
}

function detectCodexRoute(env: Env): ProviderRoute {
  const dir = getCodexDirectory(env);
  const getSetting = loadSettings(dir, "config.toml");
  const provider = getSetting("model_provider") ?? "openai";
  const url = getSetting("model_providers", provider, "base_url") ?? getSetting("openai_base_url");
  const keyName = getSetting("model_providers", provider, "env_key");
  const route = getRouteByProvider(provider, url, keyName && env[keyName]);
  if (keyName && !env[keyName]) route.problems.push(`its provider reads ${keyName}, which has no value`);
  if (env.OPENAI_BASE_URL && !url)
    route.problems.push("codex ignores OPENAI_BASE_URL; set openai_base_url in its config");
  const usesApiKey =
    url || provider !== "openai" || env.CODEX_API_KEY || loadSettings(dir, "auth.json")("OPENAI_API_KEY");
  return usesApiKey ? route : { ...route, name: "chatgpt-subscription" };
}

const DETECTORS: Record<AgentCli, (env: Env) => ProviderRoute> = {
  claude: detectClaudeRoute,
  codex: detectCodexRoute,
  kimi(env) {
    if (env.KIMI_MODEL_BASE_URL) return getRouteByUrl(env.KIMI_MODEL_BASE_URL);
    const getSetting = loadSettings(getKimiDirectory(env), "config.toml");
    const provider = getSetting("models", getSetting("default_model") ?? "", "provider") ?? "";
    return getRouteByProvider(
      provider,
      getSetting("providers", provider, "base_url"),
      getSetting("providers", provider, "api_key"),
    );
  },
  pi(env) {
    const dir = getPiDirectory(env);
    const provider = loadSettings(dir, "settings.json")("defaultProvider") ?? "";
    const getModelSetting = loadSettings(dir, "models.json");
    return getRouteByProvider(
      provider,
      getModelSetting("providers", provider, "baseUrl"),
      getModelSetting("providers", provider, "apiKey"),
    );
  },
  opencode(env) {
    const getSetting = loadSettings(getCliStateDirectory(env, "XDG_CONFIG_HOME", ".config"), "opencode/opencode.json");
    const provider = getSetting("model")?.split("/")[0] ?? "";
    const getOption = (name: string): string | undefined => getSetting("provider", provider, "options", name);
    return getRouteByProvider(provider, getOption("baseURL"), getOption("apiKey"));
  },
};

export function detectRoute(cli: AgentCli, env: Env): ProviderRoute {
  try {
    return DETECTORS[cli](env);
  } catch (error) {
    return { name: "unknown", problems: [describeError(error)] };
  }
}

const FINGERPRINT_VARIABLES =
  `ANTHROPIC_BASE_URL ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_MODEL CLAUDE_CODE_OAUTH_TOKEN
  OPENAI_BASE_URL OPENAI_API_KEY CODEX_API_KEY OPENROUTER_API_KEY KIMI_MODEL_BASE_URL KIMI_MODEL_API_KEY
  GH_TOKEN GITHUB_TOKEN GH_HOST GITHUB_API_URL HTTP_PROXY HTTPS_PROXY NO_PROXY`.split(/\s+/);

/** Reports whether each variable is set, never its value. An empty key and an unset key select different routes. */
export function getEnvFingerprint(env: Env): Record<string, "set" | "empty" | "unset"> {
  return Object.fromEntries(
    FINGERPRINT_VARIABLES.map((name) => [name, env[name] === undefined ? "unset" : env[name] ? "set" : "empty"]),
  );
}
