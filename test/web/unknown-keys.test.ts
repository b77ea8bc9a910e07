import { expect, test } from "bun:test";
import { createAccessControl } from "../../src/web/access.ts";
import { createApp } from "../../src/web/app.ts";
import { createApiClient } from "../support/api.ts";
import { createTempContext } from "../support/store.ts";
import { createRepoLab } from "../workflows/support.ts";

function listApiRoutes() {
  using ctx = createTempContext();
  const { routes } = createApp(ctx, createAccessControl(ctx.home, 7391));
  return routes.filter(({ path }) => path.startsWith("/api/") && !path.endsWith("*"));
}

test("every route answers an unknown key in its body or query with 400, and names the key", async () => {
  await using lab = await createRepoLab();
  const callApi = await createApiClient(lab);
  expect(await callApi("POST", "jobs/start", { repo: lab.cwd, def: "add", param: { A: 1 } })).toEqual({
    status: 400,
    ok: false,
    error: 'unknown key "param" in the body, which takes repo, def, params, agent, runtime',
  });
  expect((await callApi("GET", "runs")).runs).toEqual([]);

  const routes = listApiRoutes();
  expect(routes.length).toBeGreaterThan(30);
  for (const { method, path: pattern } of routes) {
    const path = pattern.replace("/api/v1/", "").replace(/:\w+/g, "x");
    const responses = [await callApi(method, `${path}?mistyped=1`)];
    if (method === "POST") responses.push(await callApi(method, path, { mistyped: 1 }));
    for (const response of responses)
      expect({ path, ...response }).toMatchObject({ path, status: 400, error: expect.stringContaining('"mistyped"') });
  }
});
