// Parses and validates request bodies and query strings.

import type { Handler, Context as HonoContext, MiddlewareHandler } from "hono";
import { HTTPException } from "hono/http-exception";
import { matchedRoutes } from "hono/route";
import { findTargetHandler } from "hono/utils/handler";
import * as z from "zod/mini";
import { createIntegerSchema } from "../config/schema.ts";
import type { JobOrigin } from "../engine/index.ts";
import { formatKeyPath, truncateText } from "../platform/text.ts";
import type { RequestMetadata } from "./access.ts";

export const MAX_BODY_BYTES = 1 << 20;

/** The actor that events record for actions requested through the API. */
export const DASHBOARD_ACTOR = "the dashboard";
export const DASHBOARD_ORIGIN: JobOrigin = { sender: "dashboard", source: { kind: "dashboard" }, owner: null };

/** Returns the schema of a query parameter that is an integer from `min` to `max`. */
export function createQueryIntegerSchema(min = 0, max = Number.MAX_SAFE_INTEGER): z.ZodMiniType<number> {
  return z.pipe(
    z.transform((text): unknown => Number(text)),
    createIntegerSchema(min, max),
  );
}

export function getRequestMetadata(c: HonoContext): RequestMetadata {
  return { url: new URL(c.req.url), header: (name) => c.req.header(name) };
}

export function createHttpError(status: 400 | 404 | 409 | 413, message: string): HTTPException {
  return new HTTPException(status, { message });
}

type Shape = z.core.$ZodLooseShape;
type InputLocation = "query" | "body";
type InputHandler<S extends Shape> = (
  c: HonoContext,
  input: z.output<z.ZodMiniObject<S>>,
) => Response | Promise<Response>;

const MAX_REPORTED_KEYS = 10;

/** Returns a function that validates an object against `shape`. An unknown key, which may be a typo, is an error. */
function createInputParser<S extends Shape>(
  location: InputLocation,
  shape: S,
): (value: unknown) => z.output<z.ZodMiniObject<S>> {
  const schema = z.strictObject(shape, "must be an object");
  const knownKeys = Object.keys(shape).join(", ") || "no keys";
  function describeIssue(issue: z.core.$ZodIssue): string {
    const subject = formatKeyPath(issue.path) || `the ${location}`;
    if (issue.code !== "unrecognized_keys") return `${subject}: ${issue.message}`;
    const keys = issue.keys.slice(0, MAX_REPORTED_KEYS).map((key) => JSON.stringify(truncateText(key, 80)));
    return `unknown key ${keys.join(", ")} in ${subject}, which takes ${knownKeys}`;
  }
  return (value) => {
    const parsed = schema.safeParse(value);
    if (parsed.success) return parsed.data as z.output<z.ZodMiniObject<S>>;
    throw createHttpError(400, parsed.error.issues.map(describeIssue).join("; "));
  };
}

/** Parses the body as JSON, regardless of its content type. An empty body is treated as `{}`. */
async function readBody(c: HonoContext): Promise<unknown> {
  const text = (await c.req.text()).trim();
  try {
    return JSON.parse(text || "{}");
  } catch (error) {
    throw createHttpError(400, `the body is not JSON: ${(error as Error).message}`);
  }
}

/** Omits `key`, which is a browser's credential on any route. */
function readQuery(c: HonoContext): unknown {
  const { key: _, ...query } = c.req.query();
  return query;
}

const inputLocationsByHandler = new WeakMap<object, InputLocation>();

function defineInputHandler<S extends Shape>(location: InputLocation, shape: S, handleInput: InputHandler<S>): Handler {
  const parseInput = createInputParser(location, shape);
  const handler: Handler = async (c) =>
    handleInput(c, parseInput(location === "body" ? await readBody(c) : readQuery(c)));
  inputLocationsByHandler.set(handler, location);
  return handler;
}

/** Defines the handler of a route whose query has the keys of `shape`. */
export function defineQueryHandler<S extends Shape>(shape: S, handleQuery: InputHandler<S>): Handler {
  return defineInputHandler("query", shape, handleQuery);
}

/** Defines the handler of a route whose body has the keys of `shape`. */
export function defineBodyHandler<S extends Shape>(shape: S, handleBody: InputHandler<S>): Handler {
  return defineInputHandler("body", shape, handleBody);
}

const [parseEmptyQuery, parseEmptyBody] = [createInputParser("query", {}), createInputParser("body", {})];

/** Rejects any key in a query or a body that the route's handler does not declare, so that no route ignores input. */
export const rejectUndeclaredInput: MiddlewareHandler = async (c, next) => {
  const route = matchedRoutes(c).find(({ path }) => !path.endsWith("*"));
  const location = route && inputLocationsByHandler.get(findTargetHandler(route.handler));
  if (route && location !== "query") parseEmptyQuery(readQuery(c));
  if (route?.method === "POST" && location !== "body") parseEmptyBody(await readBody(c));
  await next();
};
