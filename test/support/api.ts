/** Starts the daemon of `lab`, and returns a function that calls a route under /api/v1. Its result includes `status`. */
export async function createApiClient(lab) {
  await lab.startDaemon();
  const { url } = await lab.runGitmootJson("daemon", "status");
  const headers = { authorization: `Bearer ${await lab.runGitmoot("daemon", "token")}` };
  return async (method, route, body?) => {
    const response = await fetch(`${url}/api/v1/${route}`, { method, headers, body: body && JSON.stringify(body) });
    return { status: response.status, ...(await response.json()) };
  };
}
