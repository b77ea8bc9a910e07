import type { VNode } from "preact";
import type { MergeRow, TaskRow } from "../../views/tasks.ts";
import { ActionButton } from "../components/action.tsx";
import { Await, EmptyState, PageHeader, Row, RowGroup } from "../components/layout.tsx";
import { formatRepoAndPull } from "../components/rows.tsx";
import { getStateLabel, StateLabel } from "../components/state.tsx";
import { RelativeTime } from "../components/time.tsx";
import { postJson } from "../lib/api.ts";
import { useData } from "../lib/live.ts";

function PullLink({ url }: { url: string | null }): VNode | null {
  return url ? (
    <a class="button" href={url} target="_blank" rel="noreferrer">
      View PR
    </a>
  ) : null;
}

function MergeButton({ target: { repo, pull_request, head_sha } }: { target: TaskRow | MergeRow }): VNode {
  const requestMerge = (): Promise<unknown> => postJson("merges", { repo, pull_request, head_sha });
  return (
    <ActionButton kind="primary" confirm={`Merge ${head_sha?.slice(0, 7)}?`} run={requestMerge}>
      Merge
    </ActionButton>
  );
}

export function MergeListItem({ merge }: { merge: MergeRow }): VNode {
  return (
    <Row
      hasActions
      state="awaiting_human_merge"
      title={`The merge of ${formatRepoAndPull(merge)} is held`}
      details={[merge.why]}
    >
      <PullLink url={merge.url} />
      <MergeButton target={merge} />
    </Row>
  );
}

const isOpen = ({ state }: TaskRow): boolean => state !== "merged" && state !== "dismissed";

export function TaskListItem({ task }: { task: TaskRow }): VNode {
  const { id, state, title, agent, branch, why, url } = task;
  if (!isOpen(task)) {
    return (
      <Row state={state} href={url ?? undefined} title={title} details={[formatRepoAndPull(task), agent, branch]}>
        <StateLabel state={state} />
        <span class="cell wide">
          <RelativeTime at={task.updated_at} />
        </span>
      </Row>
    );
  }
  const canPush = state === "blocked" || state === "awaiting_push";
  const canDismiss = canPush || state === "awaiting_human";
  return (
    <Row
      hasActions
      state={state}
      title={title}
      details={[getStateLabel(state), formatRepoAndPull(task), agent, why ?? branch]}
    >
      <PullLink url={url} />
      {task.failed_job_ids.length > 0 && (
        <ActionButton icon="restart" run={() => postJson(`tasks/${id}/retry-agent`)}>
          Retry the agent
        </ActionButton>
      )}
      {canPush && <ActionButton run={() => postJson(`tasks/${id}/push`)}>Push as it stands</ActionButton>}
      {canDismiss && (
        <ActionButton confirm="Dismiss it?" run={() => postJson(`tasks/${id}/dismiss`)}>
          Dismiss
        </ActionButton>
      )}
      {(state === "ready_to_merge" || state === "awaiting_human_merge") && <MergeButton target={task} />}
    </Row>
  );
}

const renderTaskItem = (task: TaskRow): VNode => <TaskListItem key={task.id} task={task} />;

export function TasksPage(): VNode {
  return (
    <>
      <PageHeader title="Tasks" metadata="Branches on their way to a merge" />
      <Await value={useData<{ tasks: TaskRow[] }>("tasks", { topic: "jobs" })}>
        {({ tasks }) => (
          <>
            <RowGroup title="Open">{tasks.filter(isOpen).map(renderTaskItem)}</RowGroup>
            <RowGroup title="Ended">{tasks.filter((task) => !isOpen(task)).map(renderTaskItem)}</RowGroup>
            {tasks.length === 0 && (
              <div class="card">
                <EmptyState
                  icon="branch"
                  title="No tasks yet"
                  command={'gitmoot agent implement AGENT "Add a health check"'}
                >
                  A task begins when an agent is asked to implement something.
                </EmptyState>
              </div>
            )}
          </>
        )}
      </Await>
    </>
  );
}
