// Exports a run as one offline HTML file: the run page, and every API response that the page would request.
import { createHash } from "node:crypto";
import { html, raw } from "hono/html";
import { findArtifact, findRun, getStepCommits } from "../app/views/runs.ts";
import { type Context, getJob, listAttempts } from "../engine/index.ts";
import { listSecretParamValues } from "../features/workflows/secrets.ts";
import { collectSecretValues } from "../platform/redact.ts";
import { sleepMs } from "../platform/wait.ts";
import { loadBundle } from "./bundle.ts";
import { renderDocument } from "./pages.ts";
import { getArtifactRoute, getCommitsRoute, getGraphRoute, getJobRoute, getOutputRoute } from "./paths.ts";
import { createResponseRedactor } from "./secrets.ts";
import { getApiToken } from "./token.ts";
import { readArtifactPreview } from "./views/artifact.ts";
import { buildGraphView, type Graph } from "./views/graph.ts";
import { getJobWithEvents } from "./views/job-detail.ts";
import { readOutputChunk } from "./views/output.ts";

async function* generateResponses(ctx: Context, graph: Graph): AsyncGenerator<[path: string, answer: unknown]> {
  yield [getGraphRoute(graph.id), graph];
  for (const { id, job_id, artifacts, commit } of graph.nodes) {
    const job = getJob(ctx, job_id);
    const detail = getJobWithEvents(ctx, job);
    yield [getJobRoute(job_id), { ...detail, payload: { ...detail.payload, template_content: null } }];
    for (const attempt of listAttempts(ctx, job))
      yield [getOutputRoute(job_id, attempt.number), readOutputChunk(ctx, attempt)];
    for (const { name } of artifacts) {
      yield [
        `${getArtifactRoute(graph.id, id, name)}/preview`,
        readArtifactPreview(findArtifact(ctx, graph.id, id, name)),
      ];
    }
    if (commit) yield [getCommitsRoute(graph.id, id), await getStepCommits(ctx, graph.id, id)];
  }
}

export async function exportGraph(ctx: Context, id: string): Promise<string> {
  const graph = buildGraphView(ctx, id);
  const env = { ...process.env, GITMOOT_API_TOKEN: getApiToken(ctx.home) };
  const outputs = graph.nodes.map(({ job_id }) => getJob(ctx, job_id).result?.outputs);
  const run = findRun(ctx, graph.id);
  const redactResponse = createResponseRedactor([
    ...collectSecretValues([env, outputs]),
    ...(run ? listSecretParamValues(run) : []),
  ]);

  const entries: string[] = [];
  for await (const [path, response] of generateResponses(ctx, graph)) {
    entries.push(`${JSON.stringify(path)}:${JSON.stringify(redactResponse(response))}`);
    // Yields to the event loop, so that a large run does not block the engine.
    await sleepMs(0);
  }
  // With `<` escaped, the data cannot close its script element.
  const snapshot = `{${entries.join(",")}}`.replaceAll("<", "\\u003c");

  const { script, style, files } = (await loadBundle()).offline;
  const code = files[script] ?? "";
  const hash = createHash("sha256").update(code).digest("base64");
  const policy = `default-src 'none'; script-src 'sha256-${hash}'; style-src 'unsafe-inline'; img-src data:`;
  const page = await renderDocument(html`<meta http-equiv="content-security-policy" content="${policy}">
<style>${raw(files[style])}</style>
<script type="application/json" id="snapshot" data-id="${graph.id}">${raw(snapshot)}</script>
<script type="module">${raw(code)}</script>`);
  return page.toString();
}
