import { mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { stringify } from "smol-toml";
import { AGENT_CLIS, type AgentCli } from "../runtimes/registry.ts";

/** A fake API key, which is sent only to the gateway. */
const LAB_KEY = "lab-key-not-a-real-credential";
export const LAB_MODEL = "lab-model";

export interface CliOptions {
  /** The lab's HOME. */
  home: string;
  /** The gateway's URL. */
  gateway: string;
  /** The default model. */
  model?: string | undefined;
  /** Additional models to declare: kimi and opencode reject a model that is not in their config. */
  models?: string[];
  /** Existing directories for which the TUI shows no trust prompt. */
  trust?: string[];
}

interface CliSetup {
  env: Record<string, string>;
  /** File contents, keyed by path relative to HOME. */
  files: Record<string, string>;
}

type ResolvedCliOptions = CliOptions & { models: string[]; trust: string[] };

const formatJson = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;
const buildRecord = <T>(keys: string[], getValue: (key: string) => T): Record<string, T> =>
  Object.fromEntries(keys.map((key) => [key, getValue(key)]));

const SETUPS: Record<AgentCli, (options: ResolvedCliOptions) => CliSetup> = {
  claude: ({ gateway, model, trust }) => ({
    env: {
      ANTHROPIC_BASE_URL: gateway,
      // Unlike ANTHROPIC_API_KEY, this needs no approval in the TUI.
      ANTHROPIC_AUTH_TOKEN: LAB_KEY,
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1",
      ...(model && { ANTHROPIC_MODEL: model }),
    },
    files: {
      ".claude.json": formatJson({
        hasCompletedOnboarding: true,
        projects: buildRecord(trust, () => ({ hasTrustDialogAccepted: true })),
      }),
    },
  }),

  codex: ({ gateway, model, trust }) => ({
    env: { GITMOOT_LAB_KEY: LAB_KEY },
    files: {
      // codex always fetches its plugin catalogue from api.github.com at startup. The gateway rejects the CONNECT.
      ".codex/.env": `HTTPS_PROXY=${gateway}\n`,
      ".codex/config.toml": stringify({
        ...(model && { model }),
        model_provider: "lab",
        check_for_update_on_startup: false,
        analytics: { enabled: false },
        model_providers: {
          lab: { name: "lab", base_url: `${gateway}/v1`, env_key: "GITMOOT_LAB_KEY", wire_api: "responses" },
        },
        projects: buildRecord(trust, () => ({ trust_level: "trusted" })),
      }),
    },
  }),

  kimi: ({ gateway, model = LAB_MODEL, models, trust }) => ({
    env: {
      KIMI_DISABLE_TELEMETRY: "1",
      KIMI_CODE_NO_AUTO_UPDATE: "1",
      ...(trust.length > 0 && { KIMI_CODE_TRUST_WORKSPACE: "1" }),
    },
    files: {
      ".kimi-code/config.toml": stringify({
        default_model: model,
        providers: { lab: { type: "kimi", base_url: `${gateway}/v1`, api_key: LAB_KEY } },
        models: buildRecord(models, (name) => ({
          provider: "lab",
          model: name,
          max_context_size: 1_000_000,
          capabilities: ["thinking", "tool_use"],
          support_efforts: ["low", "medium", "high"],
        })),
      }),
    },
  }),

  pi: ({ gateway, model = LAB_MODEL, models, trust }) => ({
    env: { PI_OFFLINE: "1", PI_TELEMETRY: "0" },
    files: {
      ".pi/agent/settings.json": formatJson({ defaultProvider: "lab", defaultModel: model }),
      ".pi/agent/trust.json": formatJson(buildRecord(trust, () => true)),
      ".pi/agent/models.json": formatJson({
        providers: {
          lab: {
            baseUrl: `${gateway}/v1`,
            api: "openai-completions",
            apiKey: LAB_KEY,
            models: models.map((id) => ({ id, reasoning: true, contextWindow: 1_000_000 })),
          },
        },
      }),
    },
  }),

  opencode: ({ gateway, model = LAB_MODEL, models }) => ({
    env: {
      OPENCODE_DISABLE_AUTOUPDATE: "1",
      OPENCODE_DISABLE_MODELS_FETCH: "1",
      OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
      OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
      // It installs its plugin library from npm at every start until that succeeds.
      npm_config_offline: "true",
    },
    files: {
      ".config/opencode/opencode.json": formatJson({
        $schema: "https://opencode.ai/config.json",
        model: `lab/${model}`,
        enabled_providers: ["lab"],
        share: "disabled",
        provider: {
          lab: {
            npm: "@ai-sdk/openai-compatible",
            options: { baseURL: `${gateway}/v1`, apiKey: LAB_KEY },
            models: buildRecord(models, () => ({ reasoning: true })),
          },
        },
      }),
    },
  }),
};

/** Returns the `--model` value that makes `cli` request `model` from the gateway. */
export function getModelFlag(cli: string, model: string): string {
  return cli === "pi" || cli === "opencode" ? `lab/${model}` : model;
}

/** Writes the config files under HOME that point `clis` at the gateway. Returns their environment variables. */
export function configureClis(options: CliOptions, clis: readonly AgentCli[] = AGENT_CLIS): Record<string, string> {
  const models = [...new Set([options.model ?? LAB_MODEL, ...(options.models ?? [])])];
  const trust = (options.trust ?? []).map((directory) => realpathSync(directory));
  const setups = clis.map((cli) => SETUPS[cli]({ ...options, models, trust }));
  for (const [name, content] of setups.flatMap((setup) => Object.entries(setup.files))) {
    const path = join(options.home, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
  }
  return Object.assign({}, ...setups.map((setup) => setup.env));
}
