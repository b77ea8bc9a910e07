// The row of a graph node (a step or a job), and its expandable detail panel.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { getJobRoute } from "../../paths.ts";
import type { Graph, GraphNode } from "../../views/graph.ts";
import type { JobWithEvents } from "../../views/job-detail.ts";
import { ActionButton } from "../components/action.tsx";
import { Icon } from "../components/icon.tsx";
import { Await, DotSeparatedList, Notice } from "../components/layout.tsx";
import { getStateTone, StateIcon, StateLabel } from "../components/state.tsx";
import { ElapsedTime } from "../components/time.tsx";
import { AnswerForm, WaitingActions } from "../components/waiting.tsx";
import { postJson } from "../lib/api.ts";
import { formatCompactNumber, formatDollars, formatSentence } from "../lib/format.ts";
import { useData } from "../lib/live.ts";
import { ArtifactView, Commits } from "./files.tsx";
import { ConditionBadge, getPanelId } from "./graph.tsx";
import { Log } from "./log.tsx";
import { ResultView } from "./result.tsx";
import { CollapsibleSection, PanelSection, TextBlock } from "./section.tsx";

const STALLED_MESSAGE = "Its process has vanished. gitmoot is about to settle it.";

function ReasonNotice({ node }: { node: GraphNode }): VNode | null {
  const { waiting, job_id: job, state } = node;
  const text = state === "stalled" ? STALLED_MESSAGE : waiting ? waiting.reason : node.why;
  if (!text && !waiting) return null;
  return (
    <Notice tone={waiting ? "attention" : getStateTone(state)}>
      {text && <p>{formatSentence(text)}</p>}
      {waiting?.kind === "questions" && <AnswerForm job={job} questions={waiting.questions} />}
      {waiting && (
        <div class="actions">
          <WaitingActions job={job} waiting={waiting} />
        </div>
      )}
    </Notice>
  );
}

function Output({ node }: { node: GraphNode }): VNode {
  const [selectedAttempt, setSelectedAttempt] = useState<number>();
  const attempt = selectedAttempt ?? node.attempt;
  const picker = node.attempt > 1 && (
    <select
      aria-label="Attempt"
      value={attempt}
      onChange={(event) => setSelectedAttempt(Number(event.currentTarget.value))}
    >
      {Array.from({ length: node.attempt }, (_, i) => (
        <option key={i} value={i + 1}>
          Attempt {i + 1}
        </option>
      ))}
    </select>
  );
  return <Log key={attempt} job={node.job_id} label={node.label} attempt={attempt} aside={picker} />;
}

interface Usage {
  usage: { input_tokens: number; output_tokens: number; cost_usd: number };
  attempts: { runtime?: string; model?: string; policy?: string }[];
}

function JobDetails({ detail, node, inRun }: { detail: JobWithEvents; node: GraphNode; inRun: boolean }): VNode {
  const { usage, attempts } = detail.payload as unknown as Usage;
  const { runtime, model, policy } = attempts.at(-1) ?? {};
  const tokens = usage.input_tokens + usage.output_tokens;
  const postJobAction = (name: string): Promise<unknown> => postJson(`${getJobRoute(node.job_id)}/${name}`);
  const hasJobControls = !inRun && !node.waiting;
  return (
    <>
      <div class="folds">
        <CollapsibleSection title="Instructions">
          <TextBlock text={String(detail.payload.instructions)} label={`Instructions of ${node.label}`} />
        </CollapsibleSection>
        <CollapsibleSection title="Events">
          <ol class="events">
            {detail.events.map(({ id, at, kind, message }) => (
              <li key={id}>
                <time>{new Date(at ?? 0).toLocaleTimeString()}</time>
                <code>{kind}</code>
                <span>{message}</span>
              </li>
            ))}
          </ol>
        </CollapsibleSection>
      </div>
      <div class="panel-foot">
        <DotSeparatedList
          parts={[
            <code key="id">{node.job_id}</code>,
            runtime,
            model,
            policy,
            tokens && `${formatCompactNumber(tokens)} tokens`,
            usage.cost_usd && formatDollars(usage.cost_usd),
          ]}
        />
        {hasJobControls && !node.ended_at && (
          <ActionButton key="cancel" run={() => postJobAction("cancel")}>
            Cancel job
          </ActionButton>
        )}
        {hasJobControls && ["failed", "cancelled"].includes(node.state) && (
          <ActionButton key="retry" icon="restart" run={() => postJobAction("retry")}>
            Retry job
          </ActionButton>
        )}
      </div>
    </>
  );
}

function Panel({ graph, node }: { graph: Graph; node: GraphNode }): VNode {
  const detail = useData<JobWithEvents>(getJobRoute(node.job_id), { version: `${node.state} ${node.attempt}` });
  const result = detail.data?.payload.result;
  return (
    <div class="panel">
      <ReasonNotice node={node} />
      {result && <ResultView result={result} label={node.label} />}
      {node.artifacts.length > 0 && (
        <PanelSection title="Artifacts">
          {node.artifacts.map((file) => (
            <ArtifactView key={file.name} run={graph.id} step={node.id} {...file} />
          ))}
        </PanelSection>
      )}
      {node.commit && <Commits run={graph.id} step={node.id} />}
      {node.attempt > 0 && <Output node={node} />}
      <Await value={detail}>{(data) => <JobDetails detail={data} node={node} inRun={graph.run !== null} />}</Await>
    </div>
  );
}

interface Props {
  graph: Graph;
  node: GraphNode;
  position: string;
  needs: string[];
  open: boolean;
  onToggle(node: GraphNode, open: boolean): void;
}

export function NodeRow({ graph, node, position, needs, open, onToggle }: Props): VNode {
  function handleClick(event: Event): void {
    event.preventDefault();
    onToggle(node, !open);
  }
  const why = node.state === "queued" || node.state === "skipped" ? node.why : null;
  return (
    <details class="step" id={getPanelId(node)} open={open} data-state={node.state}>
      {/* biome-ignore lint/a11y/noStaticElementInteractions: a summary is a control */}
      <summary onClick={handleClick}>
        <Icon name="chevron" />
        <StateIcon state={node.state} />
        <span class="step-label">{node.label}</span>
        <ConditionBadge gates={node.gates} />
        <DotSeparatedList
          parts={[position, needs.length > 0 && `needs ${needs.join(", ")}`, node.agent, node.note, why]}
        />
        <span class="row-end">
          <StateLabel state={node.state} />
          <span class="cell">{node.state !== "queued" && <ElapsedTime range={node} />}</span>
        </span>
      </summary>
      {open && <Panel graph={graph} node={node} />}
    </details>
  );
}
