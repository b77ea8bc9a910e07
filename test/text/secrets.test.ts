// Tests what the binary posts and exports when an agent's or a step's text holds secrets.
import { expect, test } from "bun:test";
import { createFixture, RESULT_REPLY_TEXT } from "../comments/support.ts";
import { buildResultScript } from "../support/lab.ts";
import { startRun } from "../web/fixture.ts";
import { createRepoLab, waitForRunEnd, writeDefinition } from "../workflows/support.ts";
import { generateCharacters, generateTokens } from "./support.ts";

/** Returns the result comment of an agent that answers with `summary`. */
async function postSummary(summary, env = {}) {
  await using fixture = await createFixture(buildResultScript({ summary }));
  Object.assign(fixture.lab.env, env);
  await fixture.lab.runGitmoot("agent", "ask", "helper", "why?", "--pr", String(fixture.pr.number));
  return await fixture.waitForReply(RESULT_REPLY_TEXT);
}

async function exportRun(lab, definition) {
  await lab.startDaemon();
  writeDefinition(lab, "one", definition);
  const id = await startRun(lab, "one");
  await waitForRunEnd(lab, id);
  const { url } = await lab.runGitmootJson("daemon", "status");
  const headers = { authorization: `Bearer ${await lab.runGitmoot("daemon", "token")}` };
  const page = await (await fetch(`${url}/api/v1/graphs/${id}/export`, { headers })).text();
  const snapshot = /id="snapshot"[^>]*>(.*?)<\/script>/s.exec(page)[1];
  const graph = Object.values(JSON.parse(snapshot)).find((response) => response.nodes);
  return { id, snapshot, graph };
}

test("a suggestion that reads a secret is posted unchanged", async () => {
  const suggestion = '```suggestion\nClient(api_key=settings.api_key)\ntoken=os.environ["TOKEN"]\n```';
  expect(await postSummary(`Use this:\n\n${suggestion}`)).toContain(suggestion);
});

test("passwords, a .netrc line, a variable's value and vendors' tokens are not posted", async () => {
  const { githubApp, groq, vault } = generateTokens();
  const summary = `SMTP_PASS=letmein\nmachine db login me password opensesame\nplainvalue\n${githubApp}\n${groq}\n${vault}`;
  expect(await postSummary(summary, { MYSQL_PWD: "plainvalue" })).toContain(
    `SMTP_PASS=[REDACTED]\nmachine db login me password [REDACTED]${"\n[REDACTED]".repeat(4)}`,
  );
});

test("an export hides a secret that is JSON-escaped or truncated, and keeps ids and counts", async () => {
  await using lab = await createRepoLab();
  const longSecret = generateCharacters(60).toLowerCase();
  const { snapshot, graph } = await exportRun(lab, {
    params: {
      DB_PASSWORD: { default: 'first"half\\second' },
      LONG_SECRET: { default: longSecret },
      OTHER_SECRET: { default: "production" },
    },
    steps: {
      escape: { run: `printf '%s\\n' "$VALUE" | sed 's/["\\\\]/\\\\&/g'`, inputs: { VALUE: "params.DB_PASSWORD" } },
      truncate: { run: `printf '%0185d %s\\n' 0 "$VALUE"`, inputs: { VALUE: "params.LONG_SECRET" } },
      production: {
        run: `echo '{"token_count": 12345678}'`,
        output: { token_count: "int" },
      },
    },
  });
  expect(["half", longSecret.slice(0, 8)].filter((fragment) => snapshot.includes(fragment))).toEqual([]);
  expect(snapshot).toContain("0 [REDACTED]…");
  expect(snapshot).toContain('"token_count":12345678');
  expect(graph.nodes.map(({ id, state }) => `${id} ${state}`).sort()).toEqual(
    ["escape", "production", "truncate"].map((id) => `${id} succeeded`),
  );
});

test("a param marked secret reaches its step, and is hidden in the run's view, export and commit message", async () => {
  await using lab = await createRepoLab();
  const script = `echo "$PIN" >pin.txt; ${buildResultScript("Stored qzjx today")}`;
  const { name } = await lab.createRepo();
  await lab.runGitmoot("agent", "subscribe", "writer", "--runtime", "shell", "--session", script, "--repo", name);
  const { id, snapshot, graph } = await exportRun(lab, {
    params: { PIN: { default: "qzjx", secret: true }, NAME: { default: "visible" } },
    steps: { write: { agent: "writer", prompt: "Store it", commits: true, inputs: { PIN: "params.PIN" } } },
  });
  const params = { PIN: "[REDACTED]", NAME: "visible" };
  expect(graph.run.params).toEqual(params);
  expect(snapshot).toContain("+[REDACTED]");
  expect(snapshot).not.toContain("qzjx");
  expect(await lab.runGitmootJson("workflow", "show", id)).toMatchObject({ state: "completed", params });
  expect(await lab.runGit("show", "HEAD:pin.txt")).toBe("qzjx");
  expect(await lab.runGit("log", "-1", "--format=%s")).toBe("Stored [REDACTED] today");
});

test("a secret param that a step returns is hidden in the run's report and API view, and reaches the next step", async () => {
  await using lab = await createRepoLab();
  const { id } = await exportRun(lab, {
    params: { PIN: { default: "qzjx", secret: true } },
    steps: {
      echo: {
        run: `printf '{"pin": "%s", "text": "got %s", "count": 2}' "$PIN" "$PIN"`,
        inputs: { PIN: "params.PIN" },
        output: { pin: "string", text: "string", count: "int" },
      },
      check: { needs: ["echo"], run: `test "$PIN" = qzjx`, inputs: { PIN: "echo.pin" } },
    },
  });
  const { url } = await lab.runGitmootJson("daemon", "status");
  const headers = { authorization: `Bearer ${await lab.runGitmoot("daemon", "token")}` };
  const view = await (await fetch(`${url}/api/v1/runs/${id}`, { headers })).json();
  expect(view.state).toBe("completed");
  expect(view.steps[0].outputs).toEqual({ pin: "[REDACTED]", text: "got [REDACTED]", count: 2 });
  expect(JSON.stringify(view)).not.toContain("qzjx");
  const report = await lab.runGitmoot("workflow", "show", id);
  expect(report).toContain("[REDACTED]");
  expect(report).not.toContain("qzjx");
});
