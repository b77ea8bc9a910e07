import { readFileSync } from "node:fs";
import { join } from "node:path";
import Ajv from "ajv";
import type { LoggedRequest } from "../../src/lab/github/github.ts";
import { root } from "./binary.ts";

const api = JSON.parse(readFileSync(join(root, "test/fixtures/github-openapi.json"), "utf8"), (_, node) =>
  // Ajv does not apply `nullable` to an enum, or to a schema without a type.
  node?.nullable === true ? { anyOf: [{ type: "null" }, { ...node, nullable: undefined }] } : node,
);
const formats = { "date-time": /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/, uri: URL.canParse };
const ajv = new Ajv({ strict: false, allErrors: true, logger: false, formats, inlineRefs: false });

const resolveRef = (node) => (node?.$ref ? node.$ref.split("/").reduce((at, key) => at[key] ?? at, api) : node);
const getJsonSchema = (node) => resolveRef(node)?.content?.["application/json"]?.schema;
const validators = new Map();

function listSchemaErrors(label: string, schema, value: unknown) {
  const validate = validators.getOrInsertComputed(schema, () => ajv.compile({ ...schema, components: api.components }));
  return validate(value) ? [] : [ajv.errorsText(validate.errors, { dataVar: label })];
}

export const operationIds: string[] = api.operations.map(({ operationId }) => operationId);

export function findOperation({ method, path }: LoggedRequest) {
  // GitHub's own redirects and Link headers name a repo by its id.
  const normalizedPath = path.replace(/^\/repositories\/\d+/, "/repos/owner/repo");
  return api.operations.find((operation) => {
    const pattern = operation.path
      .replace(/refs\/\{ref\}/, "refs/.+")
      .replace(/contents\/\{path\}/, "contents/.+")
      .replace(/\{\w+_(number|id)\}/g, "\\d+")
      .replace(/\{\w+\}/g, "[^/]+");
    return operation.method === method && new RegExp(`^${pattern}$`).test(normalizedPath);
  });
}

/** Stricter than GitHub, which ignores a misspelt parameter and returns unintended results. */
export function validateRequest(request: LoggedRequest): string[] {
  if (request.path === "/graphql") return typeof request.body?.query === "string" ? [] : ["no GraphQL query"];
  const operation = findOperation(request);
  if (!operation) return ["is not in the extract of GitHub's description (see scripts/github-openapi.ts)"];
  const parameters = (operation.parameters ?? []).map(resolveRef).filter((parameter) => parameter.in === "query");
  const problems = Object.entries(request.query).flatMap(([name, text]) => {
    const schema = parameters.find((parameter) => parameter.name === name)?.schema;
    if (!schema) return [`has the unknown parameter ${name}`];
    return listSchemaErrors(name, schema, schema.type === "integer" ? Number(text) : text);
  });
  const schema = getJsonSchema(operation.requestBody);
  const fields = schema?.properties ?? schema?.anyOf?.[1]?.properties ?? {};
  const unknown = Object.keys(request.body ?? {}).filter((name) => !fields[name]);
  if (schema) problems.push(...listSchemaErrors("body", schema, request.body ?? null));
  return [...problems, ...unknown.map((name) => `has the unknown field ${name}`)];
}

export function validateResponse(request: LoggedRequest): string[] {
  const operation = findOperation(request);
  if (!operation || request.injected) return [];
  const response = operation.responses[request.status];
  // The description lists only some of an operation's error statuses.
  if (!response) return request.status >= 200 && request.status < 300 ? [`was answered with ${request.status}`] : [];
  const schema = getJsonSchema(response);
  return schema ? listSchemaErrors("response", schema, request.responseBody) : [];
}

/** Returns the violations of GitHub's OpenAPI description in gitmoot's `requests` and in all responses. */
export function validateTraffic(requests: LoggedRequest[]): string[] {
  const problems = requests.flatMap((request) => {
    const isFromGitmoot = /gitmoot|octokit/i.test(request.headers["user-agent"] ?? "");
    const found = [...(isFromGitmoot ? validateRequest(request) : []), ...validateResponse(request)];
    return found.map((problem) => `${request.method} ${request.path}: ${problem}`);
  });
  return [...new Set(problems)];
}
