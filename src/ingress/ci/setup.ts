// Configures a temporary home from the repo's CI file: its config, checkout and agents.

import { join } from "node:path";
import { parse, stringify } from "smol-toml";
import * as z from "zod/mini";
import { saveAgent } from "../../agents/registry.ts";
import { type AgentProfile, buildAgentDraft } from "../../agents/subscribe.ts";
import { addTemplate, parseTemplate, readTemplateFile } from "../../agents/templates.ts";
import { parseConfig } from "../../config/load.ts";
import type { FeatureContext } from "../../features/context.ts";
import type { CiEvent } from "../../forge/forge.ts";
import { runGit } from "../../git/run.ts";
import { GitmootError } from "../../platform/errors.ts";
import { writeAtomically } from "../../platform/files.ts";
import { formatKeyPath } from "../../platform/text.ts";
import { registerRepo } from "../../repos/registration.ts";
import { CI_FILE } from "./file.ts";

const GIT_IDENTITY_CONFIG = [
  "user.name=github-actions[bot]",
  "user.email=41898282+github-actions[bot]@users.noreply.github.com",
];

/** The keys that an agent in the CI file has in addition to those of an agent type. */
const extraAgentKeysSchema = z.object({
  agents: z.optional(
    z.record(
      z.string(),
      z.object({
        session: z.optional(z.string("must be text in quotes")),
        pass_env: z.optional(z.array(z.string(), 'must be a list like ["NAME"]')),
      }),
    ),
  ),
});

/** Writes every section of `text` except `agents` to the home's config, and returns the agents. */
export function applyCiFile(ctx: FeatureContext, text: string): Map<string, AgentProfile> {
  const { config, unknownKeys } = parseConfig(text, CI_FILE);
  const { agents, ...settings } = parse(text);
  const { data, error } = extraAgentKeysSchema.safeParse({ agents });
  if (error) {
    const problems = error.issues.map((issue) => `${formatKeyPath(issue.path)} ${issue.message}`);
    throw new GitmootError(`${CI_FILE}: ${problems.join("; ")}`, "correct the value");
  }
  for (const key of unknownKeys) {
    if (!/^agents\..+\.(session|pass_env)$/.test(key)) ctx.log("warn", `${CI_FILE}: the key ${key} is unknown`);
  }
  writeAtomically(ctx.home.config, stringify(settings));
  return new Map(
    Object.entries(config.agents).map(([name, type]) => {
      const { runtime, template, role, model, effort, autonomy_policy: policy, capabilities: capability } = type;
      const { session, pass_env: passEnv } = data.agents?.[name] ?? {};
      return [name, { runtime, template, role, model, effort, policy, capability, session, passEnv }];
    }),
  );
}

export function getCiCheckoutPath(ctx: FeatureContext): string {
  return join(ctx.home.base, "checkout");
}

/** Returns the id of `template`. A value that ends in `.md` is a path in the repo, and that file is installed first. */
function resolveTemplateId(ctx: FeatureContext, template: string | undefined): string | undefined {
  if (!template?.toLowerCase().endsWith(".md")) return template;
  const file = join(getCiCheckoutPath(ctx), template);
  const source = readTemplateFile(file);
  if (source === undefined) throw new GitmootError(`the template ${template} is not on the default branch`);
  return addTemplate(ctx.home, parseTemplate(source, template).id, file).id;
}

/** Clones the default branch and registers the repo and `agents`. The workflow's own checkout is not used. */
export async function setUpCiHome(
  ctx: FeatureContext,
  { repo, cloneUrl }: CiEvent,
  agents: Map<string, AgentProfile>,
): Promise<void> {
  const path = getCiCheckoutPath(ctx);
  const flags = [
    "--quiet",
    "--single-branch",
    "--template=",
    ...GIT_IDENTITY_CONFIG.map((setting) => `--config=${setting}`),
  ];
  await runGit("/", ["clone", ...flags, "--", cloneUrl, path]);
  await registerRepo(ctx, repo, path);
  for (const [name, profile] of agents) {
    try {
      const template = resolveTemplateId(ctx, profile.template);
      saveAgent(ctx, await buildAgentDraft(ctx, ctx.config(), name, { ...profile, template, repos: [repo] }, path));
    } catch (error) {
      if (!(error instanceof GitmootError)) throw error;
      throw new GitmootError(`${CI_FILE}: agents.${name}: ${error.message}`, "correct it on the default branch");
    }
  }
}
