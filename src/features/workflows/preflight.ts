import {
  AttemptInterruptedError,
  type Context,
  getJobRuntime,
  type Job,
  type PromptSection,
  recordEvent,
} from "../../engine/index.ts";
import { execProcess } from "../../platform/exec.ts";
import { collapseWhitespace, truncateText } from "../../platform/text.ts";
import { AGENT_CLIS, getRuntime } from "../../runtimes/registry.ts";
import { buildAgentEnv } from "../../sandbox/environment.ts";

/** Checks that the job's agent CLI starts, before a turn is paid for. Custom runtimes may not support `--version`. */
export async function runPreflightCheck(ctx: Context, job: Job): Promise<PromptSection> {
  const cli = AGENT_CLIS.find((name) => name === getJobRuntime(ctx, job));
  if (!cli) return { title: "Preflight", body: "" };
  const { program, installHint } = getRuntime(cli, ctx.config());
  const { code, stdout, stderr } = await execProcess([program, "--version"], {
    cwd: "/",
    env: buildAgentEnv(),
    timeoutMs: 25_000,
  });
  const versionOutput = truncateText(collapseWhitespace(stdout || stderr), 300);
  if (code !== 0)
    throw new AttemptInterruptedError(
      "blocked",
      `${program} --version failed: ${versionOutput || "no output"}`,
      installHint,
    );
  recordEvent(ctx, job, "preflight", `${cli} ${versionOutput}`);
  return { title: "Preflight", body: `Runtime: ${cli}\nVersion: ${versionOutput}` };
}
