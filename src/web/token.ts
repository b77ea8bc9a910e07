// The API token, and the browser's credentials that are derived from it.
import { createHmac, timingSafeEqual } from "node:crypto";
import { linkSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { getErrorCode } from "../platform/errors.ts";
import { readText, writeAtomically } from "../platform/files.ts";
import { ensureStateDirectory, type Home } from "../platform/home.ts";
import { generateRandomHex } from "../platform/ids.ts";

export const LOGIN_LINK_LIFETIME_MS = 5 * 60_000;
export const COOKIE_LIFETIME_MS = 30 * 86_400_000;

// Sandboxes hide this whole directory. Hiding only the file would expose a token that is created or rotated later.
const getTokenPath = (home: Home): string => join(ensureStateDirectory(home, "run"), "api-token");

/** Creates the token on first use and persists it, so that pages and scripts keep working after a daemon restart. */
export function getApiToken(home: Home): string {
  const path = getTokenPath(home);
  const text = readText(path);
  if (text !== undefined) return text.trim() || rotateToken(home);
  // Creating a hard link is atomic, so two processes that race to create the token read the same value.
  const temporaryPath = `${path}.${process.pid}.tmp`;
  writeFileSync(temporaryPath, `${generateRandomHex(64)}\n`, { mode: 0o600 });
  try {
    linkSync(temporaryPath, path);
  } catch (error) {
    if (getErrorCode(error) !== "EEXIST") throw error;
  } finally {
    rmSync(temporaryPath);
  }
  return getApiToken(home);
}

/** Replaces the token, which invalidates every browser's cookie. */
export function rotateToken(home: Home): string {
  const token = generateRandomHex(64);
  writeAtomically(getTokenPath(home), `${token}\n`);
  return token;
}

export function computeSignature(token: string, purpose: string, text = ""): string {
  return createHmac("sha256", token).update(`${purpose}\n${text}`).digest("base64url");
}

export function isTimingSafeEqual(actual: string, expected: string): boolean {
  const [a, b] = [Buffer.from(actual), Buffer.from(expected)];
  return a.length === b.length && timingSafeEqual(a, b);
}

/** Returns a ticket signed with `token`, valid for `purpose` during `lifetimeMs`. It does not reveal `token`. */
export function issueTicket(token: string, purpose: string, lifetimeMs: number): string {
  const body = `${Date.now() + lifetimeMs}-${generateRandomHex(16)}`;
  return `${body}.${computeSignature(token, purpose, body)}`;
}

export function isValidTicket(token: string, purpose: string, ticket: string): boolean {
  const [body = ""] = ticket.split(".", 1);
  return (
    isTimingSafeEqual(ticket, `${body}.${computeSignature(token, purpose, body)}`) &&
    Number.parseInt(body, 10) > Date.now()
  );
}

/** Binds a login link to `daemonPid`, because used codes are tracked only in that process's memory. */
export function getLoginPurpose(daemonPid: number): string {
  return `login ${daemonPid}`;
}

/** Returns a single-use link that signs a browser in and opens the page at `path`. */
export function createLoginLink(home: Home, daemon: { pid: number; url: string }, path: string): string {
  const link = new URL(path, daemon.url);
  link.searchParams.set("login", issueTicket(getApiToken(home), getLoginPurpose(daemon.pid), LOGIN_LINK_LIFETIME_MS));
  return link.href;
}
