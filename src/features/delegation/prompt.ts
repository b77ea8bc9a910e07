// The prompt sections that delegation adds.
import { listRepoAgents } from "../../agents/route.ts";
import { type Context, getContinuedJob, getJob, type Job, MAX_WIDTH, type PromptSection } from "../../engine/index.ts";

/** Returns why `job` may not delegate, as an event kind's suffix and a reason, or undefined if it may. */
export function getDelegationRestriction(job: Job): [suffix: string, reason: string] | undefined {
  if (job.assignee.kind === "ephemeral") return ["ephemeral", "an ephemeral worker cannot delegate"];
  if (job.options.inCheckout) return ["foreground", "a foreground ask does not fan out; use gitmoot orchestrate"];
  if (job.type === "step") return ["step", "a workflow step cannot delegate"];
  return job.round?.last ? ["final", job.round.last] : undefined;
}

const DELEGATION_INSTRUCTIONS = `To hand work to others, add \`delegations\` to your result (${MAX_WIDTH} at most). Do so only when it helps. They run side by side after you have answered, and you are then called once more with all their results. Each is an object with:
- \`id\`, \`action\` (ask, review or implement; review needs a pull request) and \`prompt\`, which is all that the worker is told
- either \`agent\`, a name from the list, or \`ephemeral\`: {"runtime": claude, codex, kimi, pi or opencode; optionally "model", "effort", "template", "role", "autonomy_policy" (read-only by default)}
- optionally \`deps\` (sibling ids, whose results it is given), \`failure_policy\` (block_parent, continue, escalate or escalate_human), \`synthesis_rule\` (summary, vote, quorum with \`quorum\`, or verify), \`retry\`, \`timeout\`, \`model\`, \`effort\`, and \`artifacts\`: true to pass it your \`artifact_body\``;

export function buildDelegationSections(ctx: Context, job: Job): PromptSection[] {
  const sections: PromptSection[] = [];
  if (job.kind === "continuation") sections.push({ title: "Goal", body: getContinuedJob(ctx, job).instructions });
  const { artifacts } = job.delegation ?? {};
  const includesArtifact = Array.isArray(artifacts) ? artifacts.length > 0 : artifacts;
  const artifact = includesArtifact && job.parentId ? getJob(ctx, job.parentId).result?.artifact_body : undefined;
  if (artifact) sections.push({ title: `Material from ${job.sender}`, body: artifact });
  if (getDelegationRestriction(job)) return sections;
  const agentDescriptions = listRepoAgents(ctx, ctx.config(), job.repo).map(
    ({ name, runtime, role, capabilities }) => `- ${name} (${runtime}; role ${role}): ${capabilities.join(", ")}`,
  );
  return [
    ...sections,
    { title: "Agents you may delegate to", body: `${agentDescriptions.join("\n")}\n\n${DELEGATION_INSTRUCTIONS}` },
  ];
}
