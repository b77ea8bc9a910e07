import type { HttpBindings } from "@hono/node-server";
import type { Context } from "hono";
import type { Json } from "./json.ts";
import type { HostedRepo } from "./repo.ts";
import { createValidationError, type RecordMetadata } from "./state.ts";

export interface ApiEnv {
  Bindings: HttpBindings;
  Variables: { login: string; body: Json; repo: HostedRepo };
}
export type RequestContext = Context<ApiEnv>;

export function getOptionalString(c: RequestContext, name: string): string | undefined {
  const value = c.var.body[name] ?? undefined;
  if (value !== undefined && typeof value !== "string") throw createValidationError(`${name} is not a string`);
  return value;
}

export function getRequiredString(c: RequestContext, name: string): string {
  const value = getOptionalString(c, name);
  if (value === undefined) throw createValidationError(`${name} wasn't supplied`);
  return value;
}

/** Returns the page of `rows` that `page` and `per_page` select, and sets the Link header. */
export function paginateRows<Row>(c: RequestContext, rows: Row[]): Row[] {
  const size = Math.min(100, Number(c.req.query("per_page")) || 30);
  const current = Number(c.req.query("page")) || 1;
  const last = Math.ceil(rows.length / size);
  const targets = {
    ...(current < last && { next: current + 1, last }),
    ...(current > 1 && { prev: current - 1, first: 1 }),
  };
  const links = Object.entries(targets).map(([relation, number]) => {
    const url = new URL(c.req.url);
    url.searchParams.set("page", String(number));
    return `<${url}>; rel="${relation}"`;
  });
  if (links.length > 0) c.header("link", links.join(", "));
  return rows.slice((current - 1) * size, current * size);
}

/** Applies `since`, `sort` and `direction`. Comment lists ignore a direction that comes without a sort. */
export function filterAndSortRows<Row extends RecordMetadata>(
  c: RequestContext,
  rows: Row[],
  kind: "comments" | "issues" | "pulls",
): Row[] {
  const { since, sort, direction } = c.req.query();
  const sinceMs = since && kind !== "pulls" ? Date.parse(since) : 0;
  if (Number.isNaN(sinceMs))
    throw createValidationError("The since parameter needs to be in ISO 8601 format: YYYY-MM-DDTHH:MM:SSZ");
  const key = sort === "updated" ? "updatedAt" : "createdAt";
  const filtered = rows.filter((row) => Date.parse(row.updatedAt) >= sinceMs);
  if (kind === "comments" && !sort) return filtered;
  filtered.sort((a, b) => Date.parse(a[key]) - Date.parse(b[key]) || a.id - b.id);
  const defaultDirection = kind === "pulls" && sort === "updated" ? "asc" : "desc";
  return (direction ?? defaultDirection) === "desc" ? filtered.reverse() : filtered;
}
