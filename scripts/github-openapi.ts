// Extracts the operations that the fake GitHub serves from GitHub's 13 MB OpenAPI description.
//   npm pack @octokit/openapi@24.0.0 && tar xzf octokit-openapi-24.0.0.tgz
//   bun scripts/github-openapi.ts package
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const OPERATIONS = `users/get-authenticated repos/get repos/get-content repos/get-collaborator-permission-level
  issues/list-for-repo issues/get issues/list-comments-for-repo issues/list-comments issues/get-comment
  issues/create-comment issues/update-comment
  pulls/list pulls/get pulls/create pulls/update pulls/merge pulls/list-reviews pulls/list-review-comments
  pulls/list-review-comments-for-repo pulls/create-reply-for-review-comment
  pulls/merge-async pulls/get-merge-async-result pull-request-stacks/get issues/list-events
  actions/list-workflow-runs-for-repo repos/get-branch repos/get-branch-protection repos/get-branch-rules
  git/delete-ref checks/list-for-ref repos/get-combined-status-for-ref repos/create-commit-status`.split(/\s+/);
const DOCUMENTATION_KEY_PATTERN = /^(description|title|summary|examples?|externalDocs|tags|x-.*)$/;

const packageDirectory = process.argv[2] ?? "package";
const source = JSON.parse(readFileSync(join(packageDirectory, "generated/api.github.com.json"), "utf8"));
const components: Record<string, Record<string, unknown>> = {};

function includeComponent(ref: string): void {
  const [kind = "", name = ""] = ref.split("/").slice(2);
  components[kind] ??= {};
  if (name in components[kind]) return;
  components[kind][name] = null;
  components[kind][name] = stripDocumentation(source.components[kind][name]);
}

/**
 * Returns `node` without documentation keys, and adds each `$ref` target to `components`.
 * `keysAreNames` is true for a `properties` object, whose keys are property names and not schema keywords.
 */
function stripDocumentation(node: unknown, keysAreNames = false): unknown {
  if (Array.isArray(node)) return node.map((item) => stripDocumentation(item));
  if (typeof node !== "object" || node === null) return node;
  if ("$ref" in node) includeComponent(String(node.$ref));
  const entries = Object.entries(node).filter(([key]) => keysAreNames || !DOCUMENTATION_KEY_PATTERN.test(key));
  return Object.fromEntries(
    entries.map(([key, value]) => [key, stripDocumentation(value, !keysAreNames && key === "properties")]),
  );
}

const operations = Object.entries(source.paths).flatMap(([path, methods]) =>
  Object.entries(methods as Record<string, { operationId: string }>)
    .filter(([, { operationId }]) => OPERATIONS.includes(operationId))
    .map(([method, operation]) => ({
      method: method.toUpperCase(),
      path,
      ...(stripDocumentation(operation) as object),
    })),
);
if (operations.length !== OPERATIONS.length)
  throw new Error(`expected ${OPERATIONS.length} operations in the OpenAPI description, found ${operations.length}`);

const credit = `An extract of GitHub's REST API description (github/rest-api-description, by GitHub, MIT), from @octokit/openapi ${source.info.version}. Made by scripts/github-openapi.ts.`;
const license = readFileSync(join(packageDirectory, "LICENSE"), "utf8");
const outputPath = join(import.meta.dirname, "../test/fixtures/github-openapi.json");
writeFileSync(outputPath, `${JSON.stringify({ credit, license, operations, components })}\n`);
