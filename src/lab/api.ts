// A client of the HTTP API of a lab's daemon.
import type { Lab } from "./lab.ts";

/** Returns the response's JSON body, with the HTTP status code as `status`. */
export type ApiClient = <ResponseBody = Record<string, unknown>>(
  route: string,
  body?: unknown,
) => Promise<ResponseBody & { status: number }>;

/** Returns a client for the daemon that is running in `lab`. A call with `body` is a POST. */
export async function createApiClient(lab: Lab): Promise<ApiClient> {
  const { url } = await lab.runGitmootJson<{ url: string }>("daemon", "status");
  const headers = { authorization: `Bearer ${await lab.runGitmoot("daemon", "token")}` };
  return async (route, body) => {
    const request = body === undefined ? { headers } : { headers, method: "POST", body: JSON.stringify(body) };
    const response = await fetch(`${url}/api/v1/${route}`, request);
    return { ...(await response.json()), status: response.status };
  };
}
