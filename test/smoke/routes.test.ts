import { expect, test } from "bun:test";
import { AGENT_CLIS } from "../../src/runtimes/registry.ts";
import { detectRoute } from "../../src/smoke/routes.ts";
import { createMachineLab } from "./support.ts";

const router = "https://openrouter.ai/api";
const provider =
  'model_provider = "x"\r\n[model_providers.x]\r\nbase_url = "https://llm.invalid/v1"\r\nenv_key = "X"\r\n';

// Only settings are read here: nothing is contacted.
test.each([
  ["claude", {}, {}, "anthropic-subscription", ""],
  ["claude", { ANTHROPIC_API_KEY: "" }, {}, "anthropic-subscription", ""],
  ["claude", { ANTHROPIC_API_KEY: "k" }, {}, "anthropic-api", ""],
  ["claude", { ANTHROPIC_BASE_URL: router, ANTHROPIC_AUTH_TOKEN: "t", ANTHROPIC_API_KEY: "" }, {}, "openrouter", ""],
  [
    "claude",
    { ANTHROPIC_BASE_URL: router, ANTHROPIC_AUTH_TOKEN: "t", ANTHROPIC_API_KEY: "k" },
    {},
    "openrouter",
    "both",
  ],
  ["claude", { ANTHROPIC_BASE_URL: "https://openrouter.ai.invalid" }, {}, "gateway", "without a key"],
  ["claude", { ANTHROPIC_AUTH_TOKEN: "sk-or-1" }, {}, "anthropic-api", "OpenRouter key"],
  ["claude", { ANTHROPIC_BASE_URL: "localhost:4000", ANTHROPIC_API_KEY: "k" }, {}, "unknown", "not an http"],
  ["claude", {}, { ".claude/settings.json": '\ufeff{"env": {"ANTHROPIC_API_KEY": "k"}}' }, "anthropic-api", ""],
  ["claude", {}, { ".claude/settings.json": "{oops" }, "unknown", "cannot be read"],
  ["codex", {}, {}, "chatgpt-subscription", ""],
  ["codex", {}, { ".codex/auth.json": '{"OPENAI_API_KEY": "k"}' }, "openai-api", ""],
  ["codex", { OPENAI_BASE_URL: router }, {}, "chatgpt-subscription", "ignores OPENAI_BASE_URL"],
  ["codex", { X: "k" }, { ".codex/config.toml": provider }, "gateway", ""],
  ["codex", {}, { ".codex/config.toml": provider }, "gateway", "reads X"],
  ["pi", {}, { ".pi/agent/settings.json": '{"defaultProvider": "openrouter"}' }, "openrouter", ""],
  ["kimi", {}, {}, "unknown", ""],
])("%s with env %j and files %j has route %s", async (cli, env, files, name, problem) => {
  await using lab = await createMachineLab();
  for (const [path, text] of Object.entries(files)) lab.writeFile(`home/${path}`, text);
  const route = detectRoute(cli, { HOME: lab.userHome, ...env });
  expect(route).toMatchObject({ name, problems: problem ? [expect.stringContaining(problem)] : [] });
});

test("every CLI that a lab has configured has the gateway route", async () => {
  await using lab = await createMachineLab();
  const { url } = await lab.useGateway();
  for (const cli of AGENT_CLIS)
    expect(detectRoute(cli, lab.env)).toMatchObject({ name: "gateway", origin: url, problems: [] });
});
