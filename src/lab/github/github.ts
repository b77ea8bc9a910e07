import type { Env } from "../../platform/exec.ts";
import { generateRandomHex } from "../../platform/ids.ts";
import type { Json } from "./json.ts";
import { HostedRepo } from "./repo.ts";
import { type GitHubState, OWNER, type RecordMetadata, requireFound, TEAMMATE } from "./state.ts";
import type { RepoHost } from "./thread.ts";

export interface LoggedRequest {
  method: string;
  path: string;
  query: Record<string, string>;
  headers: Record<string, string>;
  body: Json | undefined;
  login: string | undefined;
  /** Epoch milliseconds. */
  receivedAt: number;
  /** 0 until the response is sent. */
  status: number;
  responseBody?: unknown;
  /** Whether it counted against the rate limit. A 304 does not. */
  charged: boolean;
  /** Whether an injected fault set `status`. */
  injected: boolean;
}

export interface Fault {
  /** Tested against `METHOD /path`, as in `/POST .*comments$/`. By default, every request matches. */
  match?: RegExp;
  /** The number of requests to affect; 1 by default. Use `Infinity`, then `clear()`, for an outage. */
  times?: number;
  /** Responds with this error status without handling the request. 403 and 429 simulate a secondary rate limit. */
  status?: number;
  message?: string;
  /** With `status`: the `errors` of the response body. */
  errors?: (string | Json)[];
  /** Added to the response, with or without `status`: `retry-after`, `x-poll-interval`. */
  headers?: Record<string, string>;
  /** With `status`: applies the write, then responds with the error. */
  afterWrite?: boolean;
  /** Applies the write, then closes the connection without a response. */
  drop?: boolean;
  /** Never responds. */
  hang?: boolean;
  /** Awaited before the request is handled, for example to push a commit, kill the daemon or delay the request. */
  before?(request: LoggedRequest): unknown;
}

export interface ActiveFault extends Fault {
  hitCount: number;
  clear(): void;
}

/** The state and test controls of the fake GitHub. `createGitHubApp` serves it over HTTP. */
export class FakeGitHub implements RepoHost {
  /** The value of `GITHUB_API_URL`; empty until the server is listening. */
  url = "";
  readonly repos: HostedRepo[];
  /** Every request, in order of arrival. Set `length = 0` to start a count. */
  readonly requests: LoggedRequest[] = [];
  /** The primary rate limit; `reset` is in epoch seconds. */
  readonly quota = { limit: 5000, remaining: 5000, reset: 0 };
  /** Milliseconds by which GitHub's clock is ahead of this machine's. */
  clockOffsetMs = 0;
  /** False in a playground, where `requests` would grow without bound. */
  logging = true;
  onWrite?: () => void;
  private readonly faults = new Set<ActiveFault>();

  constructor(
    /** The directory of the bare repos, each at `owner/name.git`. */
    readonly dir: string,
    readonly env: Env,
    // Real comment ids no longer fit in 32 bits.
    readonly state: GitHubState = { lastId: 5_000_000_000, tokens: {}, repos: [] },
  ) {
    this.repos = state.repos.map((data) => new HostedRepo(this, data));
  }

  now(): string {
    return new Date(Date.now() + this.clockOffsetMs).toISOString().replace(/\.\d+Z$/, "Z");
  }

  createMetadata(): RecordMetadata {
    const now = this.now();
    return { id: ++this.state.lastId, createdAt: now, updatedAt: now };
  }

  /** Returns the fake token of `login`, creating it on first use. The default is gitmoot's token. */
  getToken(login = OWNER): string {
    const { tokens } = this.state;
    const token =
      Object.keys(tokens).find((candidate) => tokens[candidate] === login) ?? `ghp_lab${generateRandomHex(33)}`;
    tokens[token] = login;
    return token;
  }

  /** Creates an empty repository. `Lab.createRepo` also adds a commit and a checkout. */
  createRepo(name: string, defaultBranch = "main"): HostedRepo {
    const repo = new HostedRepo(this, {
      ...this.createMetadata(),
      name,
      formerNames: [],
      defaultBranch,
      private: false,
      allowDrafts: true,
      roles: { [OWNER]: "admin", [TEAMMATE]: "write" },
      mergeMethods: ["merge", "squash", "rebase"],
      issues: [],
      comments: [],
      inlineComments: [],
      reviews: [],
      checks: [],
      statuses: [],
    });
    repo.bare.init(defaultBranch);
    this.state.repos.push(repo.data);
    this.repos.push(repo);
    return repo;
  }

  /** Looks up `name` among current names, then former names, ignoring case. */
  getRepo(name: string): HostedRepo {
    const isSameName = (other: string): boolean => other.toLowerCase() === name.toLowerCase();
    return requireFound(
      this.repos.find((repo) => isSameName(repo.name)) ??
        this.repos.find(({ data }) => data.formerNames.some(isSameName)),
    );
  }

  /** Returns the logged requests whose `METHOD /path` matches `match`. */
  listRequests(match: RegExp): LoggedRequest[] {
    return this.requests.filter(({ method, path }) => match.test(`${method} ${path}`));
  }

  /** Returns the number of logged requests that counted against the rate limit. */
  countChargedRequests(): number {
    return this.requests.filter(({ charged }) => charged).length;
  }

  injectFault(fault: Fault): ActiveFault {
    const active: ActiveFault = { ...fault, hitCount: 0, clear: () => void this.faults.delete(active) };
    this.faults.add(active);
    return active;
  }

  takeFault({ method, path }: LoggedRequest): Fault | undefined {
    const fault = [...this.faults].find(({ match }) => match?.test(`${method} ${path}`) ?? true);
    if (fault && ++fault.hitCount >= (fault.times ?? 1)) fault.clear();
    return fault;
  }

  logRequest(request: LoggedRequest): void {
    if (this.logging) this.requests.push(request);
  }
}
