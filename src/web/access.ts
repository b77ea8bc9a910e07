// Access control. HTTP requests and WebSocket upgrades go through the same checks.
import { parse, serialize } from "hono/utils/cookie";
import type { Home } from "../platform/home.ts";
import {
  COOKIE_LIFETIME_MS,
  computeSignature,
  getApiToken,
  getLoginPurpose,
  issueTicket,
  isTimingSafeEqual,
  isValidTicket,
} from "./token.ts";

export interface RequestMetadata {
  url: URL;
  header(name: string): string | undefined;
}

export interface AccessDenial {
  status: 401 | 403;
  error: string;
}

export interface AccessControl {
  /** Denies a cross-origin request, or one with an unexpected Host header, as in DNS rebinding. */
  checkHostAndOrigin(request: RequestMetadata): AccessDenial | undefined;
  checkCredentials(request: RequestMetadata): AccessDenial | undefined;
  /** Whether `request` may load the page and its assets. They contain no data, so the cookie alone is sufficient. */
  canLoadPage(request: RequestMetadata): boolean;
  /** Exchanges a login link's single-use `code` for a cookie and its key. */
  signIn(code: string): { cookie: string; key: string } | undefined;
}

const RECHECK_INTERVAL_MS = 1000;

/** Calls `onRevoked` once a long-lived connection's credentials are invalid. Returns a function that stops the checks. */
export function watchAuthorization(access: AccessControl, request: RequestMetadata, onRevoked: () => void): () => void {
  const timer = setInterval(() => access.checkCredentials(request) && onRevoked(), RECHECK_INTERVAL_MS);
  return () => clearInterval(timer);
}

/** The name depends on `token`, because the dashboards of two homes share one cookie jar. */
const getCookieName = (token: string): string => `gitmoot_${computeSignature(token, "name").slice(0, 8)}`;

/**
 * A browser sends a cookie to every port of a host, so any other local server may see ours. The cookie therefore
 * is valid only together with a key that the page keeps in localStorage, which other ports cannot read.
 */
export function createAccessControl(home: Home, port: number): AccessControl {
  const origins = ["127.0.0.1", "localhost"].map((name) => new URL(`http://${name}:${port}`).origin);
  const usedCodes = new Set<string>();

  function readCookieTicket({ header }: RequestMetadata, token: string): string | undefined {
    const name = getCookieName(token);
    const ticket = parse(header("cookie") ?? "", name)[name];
    return ticket && isValidTicket(token, "visit", ticket) ? ticket : undefined;
  }

  const access: AccessControl = {
    checkHostAndOrigin({ header }) {
      if (!origins.includes(`http://${header("host")?.toLowerCase()}`)) {
        return { status: 403, error: `the Host header does not match this daemon's address; use ${origins[0]}` };
      }
      const origin = header("origin");
      if (origin === undefined || origins.includes(origin)) return undefined;
      return { status: 403, error: "requests from another Origin are refused" };
    },
    checkCredentials(request) {
      const token = getApiToken(home);
      const bearer = /^Bearer +(\S+)$/i.exec(request.header("authorization") ?? "")?.[1];
      if (bearer && isTimingSafeEqual(bearer, token)) return undefined;
      const ticket = readCookieTicket(request, token);
      // EventSource and WebSocket cannot set headers.
      const key = request.header("x-gitmoot-key") ?? request.url.searchParams.get("key") ?? "";
      if (ticket && isTimingSafeEqual(key, computeSignature(token, "key", ticket))) return undefined;
      const hint = 'send "Authorization: Bearer $(gitmoot daemon token)", or run gitmoot dashboard';
      return { status: 401, error: `the token is missing or wrong; ${hint}` };
    },
    canLoadPage: (request) =>
      readCookieTicket(request, getApiToken(home)) !== undefined || !access.checkCredentials(request),
    signIn(code) {
      const token = getApiToken(home);
      if (usedCodes.has(code) || !isValidTicket(token, getLoginPurpose(process.pid), code)) return undefined;
      usedCodes.add(code);
      const ticket = issueTicket(token, "visit", COOKIE_LIFETIME_MS);
      const options = { path: "/", httpOnly: true, sameSite: "Lax", maxAge: COOKIE_LIFETIME_MS / 1000 } as const;
      return { cookie: serialize(getCookieName(token), ticket, options), key: computeSignature(token, "key", ticket) };
    },
  };
  return access;
}
