import { collapseWhitespace, stripControlCharacters, truncateText } from "../platform/text.ts";
import { findUserNamespaceFix } from "../sandbox/user-namespaces.ts";
import type { RuntimeFailure, UsageLimit } from "./runtime.ts";

/** An error that a CLI reported. Few report a status code, so the kind is often inferred from `message`. */
export interface CliError {
  message: string;
  status?: number | null | undefined;
}

/** Matches an HTTP error status, but not a port or a part of an id. */
const HTTP_STATUS = /(?:^|\b(?:status|error|http|code):? )([45]\d\d)\b/i;
const LOGIN_PATTERN =
  /unauthori[sz]ed|auth(?:entication)?[_ ](?:error|failed)|not logged in|(?:log|sign) ?in again|\/login\b|login[_ ]required|(?:invalid|incorrect|no|missing)[_ ](?:x-)?api[_ -]?key|api key is missing|token (?:has |is )?(?:expired|revoked)|missing environment variable|no model configured|ProviderAuthError/i;
/** Waiting does not end these. Some providers mention quota and billing for a per-minute limit too, so those words do not match. */
const BILLING_PATTERN =
  /out of (?:usage )?credits|spend (?:cap|limit)|credit balance|insufficient[_ ](?:quota|balance|credits)|Quota exceeded\. Check your plan/i;
const QUOTA_PATTERN = /rate[_ ]?limit|too many requests|quota|(?:usage|session|weekly) limit|hit your limit|billing/i;
const CAPACITY_PATTERN = /overloaded|high demand|at capacity/i;
const NETWORK_PATTERN =
  /server[_ ]error|service unavailable|bad gateway|timed? ?out|connection (?:error|refused|reset|failed)|(?:unable to|cannot) connect|waiting for network|stream disconnected|error sending request|fetch failed|\bE(?:CONN\w+|NOTFOUND|AI_AGAIN|TIMEDOUT)\b/i;
/** Another process of the same CLI has locked the conversation. This error is transient too. */
export const ACTIVE_WRITER = /already has an active writer/;
/** opencode or Codex processes that start concurrently race to initialize their shared database. */
const DATABASE_CONTENTION = /database is locked|Failed query: |failed to migrate state DB/;

export function classifyCliError({ message, status }: CliError): RuntimeFailure["kind"] {
  const code = status ?? Number(HTTP_STATUS.exec(message)?.[1]);
  if (DATABASE_CONTENTION.test(message)) return "busy";
  if (code === 401) return "login";
  if (findUserNamespaceFix(message)) return "sandbox";
  if (code === 402 || BILLING_PATTERN.test(message)) return "billing";
  if (code === 429 || QUOTA_PATTERN.test(message)) return "quota";
  if (LOGIN_PATTERN.test(message)) return "login";
  const isTransient = [NETWORK_PATTERN, CAPACITY_PATTERN, ACTIVE_WRITER].some((pattern) => pattern.test(message));
  return code === 408 || code >= 500 || isTransient ? "network" : "other";
}

function formatDetail({ message }: CliError): string {
  return truncateText(collapseWhitespace(stripControlCharacters(message)), 2000);
}

export function createUsageLimitFailure(runtime: string, error: CliError, limit: UsageLimit): RuntimeFailure {
  return { kind: "quota", limit, message: `${runtime} has reached its usage limit (${formatDetail(error)})` };
}

/** `loginHint` is the instruction for logging in to `runtime`. */
export function createRuntimeFailure(runtime: string, error: CliError, loginHint: string): RuntimeFailure {
  const kind = classifyCliError(error);
  const detail = formatDetail(error);
  if (kind === "network" && ACTIVE_WRITER.test(detail))
    return { kind, message: `${runtime} has the conversation open in another process (${detail})` };
  if (kind === "busy")
    return { kind, message: `${runtime} could not lock its own database (${truncateText(detail, 200)})` };
  if (kind === "login")
    return { kind, message: `${runtime} is not logged in (${detail}); ${loginHint}, then retry the job` };
  if (kind === "billing") {
    const fix = "add credits or raise the spend cap of its account, then retry the job";
    return { kind, message: `${runtime} has no credit left (${detail}); ${fix}` };
  }
  if (kind === "sandbox") {
    const fix = `${findUserNamespaceFix(error.message)}, then retry the job`;
    return { kind, message: `${runtime} cannot start its sandbox (${detail}); ${fix}` };
  }
  if (kind === "network" && CAPACITY_PATTERN.test(detail))
    return { kind, message: `the model of ${runtime} is overloaded (${detail}); wait, or choose another model` };
  if (kind === "quota")
    return { kind, message: `${runtime} is out of quota or rate-limited (${detail}); wait, or raise the limit` };
  if (kind === "network")
    return {
      kind,
      message: `${runtime} cannot reach its model (${detail}); check the network and the provider's status`,
    };
  return { kind, message: `${runtime} failed: ${detail}` };
}

export function createLostConversationFailure(runtime: string, id: string | undefined): RuntimeFailure {
  const fix = "subscribe the agent again without --session, or with another conversation";
  return { kind: "lost_conversation", message: `${runtime} has no conversation ${id}; ${fix}` };
}
