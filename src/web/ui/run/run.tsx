// The page of a run, or of a tree of delegations.
import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { getGraphRoute, getJobRoute } from "../../paths.ts";
import type { Graph, GraphNode } from "../../views/graph.ts";
import { ActionButton } from "../components/action.tsx";
import { Await, Card, MetadataItem, NotFoundPage, Notice, PageHeader } from "../components/layout.tsx";
import { formatRepoAndPull } from "../components/rows.tsx";
import { StatePill } from "../components/state.tsx";
import { ElapsedTime, RelativeTime } from "../components/time.tsx";
import { downloadFile, isOffline, postJson } from "../lib/api.ts";
import { formatCompactNumber, formatDollars, formatSentence } from "../lib/format.ts";
import { useData } from "../lib/live.ts";
import { currentUrl, getRunHref, navigateTo } from "../lib/router.ts";
import { GraphCard, getPanelId } from "./graph.tsx";
import { NodeRow } from "./node-row.tsx";

/** The page also polls, because a process that dies without recording its exit emits no event. */
const STALL_POLL_INTERVAL_MS = 2000;

function RunControls({ graph: { id, state, run, ended_at } }: { graph: Graph }): VNode {
  const restartRun = async (mode: string): Promise<void> =>
    navigateTo(getRunHref((await postJson<{ session: string }>("jobs/restart", { session: id, mode })).session));
  const stopRun = (): Promise<unknown> =>
    run ? postJson("jobs/stop", { session: id }) : postJson(`${getJobRoute(id)}/kill`);
  const isIncomplete = state === "failed" || state === "cancelled";
  return (
    <>
      <ActionButton icon="download" run={() => downloadFile(`${getGraphRoute(id)}/export`, `${id}.html`)}>
        Export
      </ActionButton>
      {(run ? state === "running" : !ended_at) && (
        <ActionButton key="stop" id="session-stop" icon="stop" kind="danger" run={stopRun}>
          Force stop
        </ActionButton>
      )}
      {run && state !== "running" && (
        <ActionButton
          key="scratch"
          id={isIncomplete ? "session-restart-scratch" : undefined}
          icon="restart"
          run={() => restartRun("scratch")}
        >
          {isIncomplete ? "Restart from scratch" : "Run again"}
        </ActionButton>
      )}
      {run && isIncomplete && !run.flat && (
        <ActionButton key="resume" id="session-resume" icon="play" kind="primary" run={() => restartRun("resume")}>
          Restart remaining
        </ActionButton>
      )}
    </>
  );
}

function RunHeader({ graph }: { graph: Graph }): VNode {
  const { id, title, state, repo, branch, tokens, cost_usd, run } = graph;
  const metadata = (
    <>
      <MetadataItem icon="folder" title={repo}>
        {formatRepoAndPull(graph)}
      </MetadataItem>
      {branch && <MetadataItem icon="branch">{branch}</MetadataItem>}
      <MetadataItem icon="clock">
        Started <RelativeTime at={graph.started_at} />
        {(graph.ended_at || !isOffline) && " · "}
        <ElapsedTime range={graph} />
      </MetadataItem>
      {tokens > 0 && (
        <MetadataItem icon="agent">{`${formatCompactNumber(tokens)} tokens${cost_usd ? ` · ${formatDollars(cost_usd)}` : ""}`}</MetadataItem>
      )}
      {run?.resumes && (
        <MetadataItem icon="restart">
          Resumes {isOffline ? run.resumes : <a href={getRunHref(run.resumes)}>{run.resumes}</a>}
        </MetadataItem>
      )}
      <code class="id">{id}</code>
    </>
  );
  return (
    <PageHeader title={title || id} badge={<StatePill state={state} />} metadata={metadata}>
      <RunControls graph={graph} />
    </PageHeader>
  );
}

function Params({ params }: { params: Record<string, unknown> }): VNode | null {
  if (Object.keys(params).length === 0) return null;
  return (
    <dl class="params" aria-label="Parameters">
      {Object.entries(params).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd title={String(value)}>{String(value)}</dd>
        </div>
      ))}
    </dl>
  );
}

const needsAttention = (node: GraphNode): boolean => node.state === "failed" || node.waiting !== null;

function RunView({ graph }: { graph: Graph }): VNode {
  const { nodes, run } = graph;
  const navigation = currentUrl.use();
  const selected = nodes.find((node) => navigation.hash === `#${encodeURI(getPanelId(node))}`);
  const [expandedIds, setExpandedIds] = useState<string[]>(() => {
    const first = nodes.length === 1 ? nodes[0] : nodes.find(needsAttention);
    return first && !selected ? [first.id] : [];
  });

  // Only a navigation moves the focus. A data update never does.
  useLayoutEffect(() => {
    const panel = selected && document.getElementById(getPanelId(selected));
    if (!panel) return;
    panel.querySelector("summary")?.focus({ preventScroll: true });
    // Smooth scrolling over a long distance would only delay the panel.
    const isFar = Math.abs(panel.getBoundingClientRect().top) > 2 * innerHeight;
    panel.scrollIntoView({ block: "nearest", behavior: isFar ? "instant" : "auto" });
  }, [navigation]);

  function togglePanel(node: GraphNode, open: boolean): void {
    setExpandedIds([...expandedIds.filter((id) => id !== node.id), ...(open ? [node.id] : [])]);
    if (node === selected) navigateTo(location.pathname, { replace: true });
  }

  const labels = new Map(nodes.map(({ id, label }) => [id, label]));
  return (
    <>
      <RunHeader graph={graph} />
      {run && <Params params={run.params} />}
      <GraphCard nodes={nodes} selected={selected} />
      {run?.note && <Notice tone="branch">{formatSentence(run.note)}</Notice>}
      <Card title={run ? "Steps" : "Jobs"} count={nodes.length}>
        {nodes.map((node, i) => (
          <NodeRow
            key={node.id}
            graph={graph}
            node={node}
            position={`step ${i + 1}/${nodes.length}`}
            needs={node.needs.map((id) => labels.get(id) ?? id)}
            open={node === selected || expandedIds.includes(node.id)}
            onToggle={togglePanel}
          />
        ))}
      </Card>
    </>
  );
}

export function RunPage({ id }: { id: string }): VNode {
  const [isRunning, setIsRunning] = useState(false);
  const loaded = useData<Graph>(getGraphRoute(id), {
    topic: "jobs",
    pollIntervalMs: isRunning ? STALL_POLL_INTERVAL_MS : undefined,
  });
  const graph = loaded.data;
  useLayoutEffect(() => {
    setIsRunning(graph?.state === "running");
    if (!graph || graph.id === id) return;
    // Redirects a job's URL to its node in the graph that contains it.
    const node = graph.nodes.find(({ job_id }) => job_id === id);
    navigateTo(`${getRunHref(graph.id)}${node ? `#${getPanelId(node)}` : ""}`, { replace: true });
  }, [graph, id]);
  if (loaded.error?.status === 404) return <NotFoundPage reason={loaded.error.message} />;
  return <Await value={loaded}>{(graph) => graph.id === id && <RunView graph={graph} />}</Await>;
}
