declare const Deno: { createHttpClient(options: { poolMaxIdlePerHost: number }): unknown };

let client: unknown;

/**
 * `fetch` that sends a write at most once. When a reused connection closes before the response, Deno retries the
 * request automatically, which would post a comment twice. So on Deno each write uses a new connection.
 */
export function fetchWithoutRetry(url: string, init: RequestInit = {}): Promise<Response> {
  if (!process.versions.deno || init.method === "GET") return fetch(url, init);
  client ??= Deno.createHttpClient({ poolMaxIdlePerHost: 0 });
  return fetch(url, { ...init, client } as RequestInit);
}
