// Reads the rules of a branch from its rulesets and from its classic branch protection.
import type { BranchRules, MergeRequirement } from "../merge-types.ts";
import { fetchAllPages, fetchResource, ignoreRefusal } from "./client.ts";
import type { GitHubContext } from "./context.ts";
import type { Schemas } from "./convert.ts";

type Rule = Schemas["repository-rule-detailed"];

/** The rule types that never block a pull request, and those that `BranchRules` has a field for. */
const UNLISTED_RULE_TYPES = new Set([
  "creation",
  "deletion",
  "non_fast_forward",
  "required_linear_history",
  "copilot_code_review",
  "merge_queue",
  "required_status_checks",
]);

const RULE_DESCRIPTIONS: Record<string, string> = {
  update: "permission to update the branch",
  required_signatures: "signed commits",
  required_deployments: "successful deployments",
  code_scanning: "code scanning results",
  workflows: "the required workflows",
};

interface ReviewSettings {
  required_approving_review_count?: number;
  require_code_owner_review?: boolean;
  require_last_push_approval?: boolean;
  required_review_thread_resolution?: boolean;
}

function listEnabledRequirements(isEnabledByDescription: Record<string, boolean | undefined>): MergeRequirement[] {
  return Object.entries(isEnabledByDescription).flatMap(([description, isEnabled]) =>
    isEnabled ? { description } : [],
  );
}

function listReviewRequirements(settings: ReviewSettings = {}): MergeRequirement[] {
  const approvalCount = settings.required_approving_review_count ?? 0;
  const description = `${approvalCount} approving review${approvalCount === 1 ? "" : "s"}`;
  return [
    ...(approvalCount > 0 ? [{ description, approvalCount }] : []),
    ...listEnabledRequirements({
      "a review by a code owner": settings.require_code_owner_review,
      "an approval of the last push": settings.require_last_push_approval,
      "resolved conversations": settings.required_review_thread_resolution,
    }),
  ];
}

function addOrigin(requirements: MergeRequirement[], origin: string): MergeRequirement[] {
  return requirements.map((requirement) => ({ ...requirement, description: `${requirement.description} (${origin})` }));
}

function listRuleRequirements(rule: Rule): MergeRequirement[] {
  if (UNLISTED_RULE_TYPES.has(rule.type)) return [];
  const requirements =
    rule.type === "pull_request"
      ? listReviewRequirements(rule.parameters)
      : [{ description: RULE_DESCRIPTIONS[rule.type] ?? `the rule ${rule.type}` }];
  return addOrigin(requirements, `ruleset ${rule.ruleset_id} of ${rule.ruleset_source}`);
}

/** Only a repo's administrators may read these settings. */
async function fetchProtectionRequirements(ctx: GitHubContext, branchPath: string): Promise<MergeRequirement[]> {
  const request = fetchResource<Schemas["branch-protection"]>(ctx, `${branchPath}/protection`);
  const protection = await ignoreRefusal(request, 403, 404);
  if (!protection) return [{ description: "its branch protection, which only an administrator's token can read" }];
  const reviews = protection.required_pull_request_reviews;
  const requirements = [
    ...listReviewRequirements({
      ...reviews,
      require_code_owner_review: reviews?.require_code_owner_reviews,
      required_review_thread_resolution: protection.required_conversation_resolution?.enabled,
    }),
    ...listEnabledRequirements({
      "signed commits": protection.required_signatures?.enabled,
      "permission to update the branch": Boolean(protection.restrictions),
      "an unlocked branch": protection.lock_branch?.enabled,
    }),
  ];
  return addOrigin(requirements, "branch protection");
}

export async function fetchBranchRules(
  ctx: GitHubContext,
  repo: string,
  branch: string,
  includeProtectionSettings: boolean,
): Promise<BranchRules> {
  const encodedBranch = encodeURIComponent(branch);
  const branchPath = `/repos/${repo}/branches/${encodedBranch}`;
  // GitHub enforces the rules that cannot be read. A private repo on the free plan answers 403, and has no rulesets.
  const [rules = [], branchResource] = await Promise.all([
    ignoreRefusal(fetchAllPages<Rule>(ctx, `/repos/${repo}/rules/branches/${encodedBranch}`), 403, 404),
    ignoreRefusal(fetchResource<Schemas["branch-with-protection"]>(ctx, branchPath), 403, 404),
  ]);
  const protection = branchResource?.protection.enabled ? branchResource.protection : undefined;
  const protectionChecks = protection?.required_status_checks;
  const rulesetChecks = rules.flatMap((rule) =>
    rule.type === "required_status_checks" ? (rule.parameters?.required_status_checks ?? []) : [],
  );
  const requiredChecks = new Set([
    ...rulesetChecks.map(({ context }) => context),
    ...(protectionChecks?.enforcement_level === "off" ? [] : (protectionChecks?.contexts ?? [])),
  ]);
  return {
    requiredChecks: [...requiredChecks],
    hasMergeQueue: rules.some(({ type }) => type === "merge_queue"),
    forbiddenMethods: (["squash", "merge", "rebase"] as const).filter((method) =>
      rules.some(
        (rule) => rule.type === "pull_request" && rule.parameters?.allowed_merge_methods?.includes(method) === false,
      ),
    ),
    requirements: [
      ...rules.flatMap(listRuleRequirements),
      ...(protection && includeProtectionSettings ? await fetchProtectionRequirements(ctx, branchPath) : []),
    ],
  };
}
