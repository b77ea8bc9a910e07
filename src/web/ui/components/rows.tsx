// The list items for jobs, runs and sessions.
import type { ComponentChildren, VNode } from "preact";
import type { RunSummary } from "../../../app/views/runs.ts";
import type { Session } from "../../../pty/client/sessions.ts";
import type { JobRow } from "../../views/jobs.ts";
import { formatRepoName } from "../lib/format.ts";
import { getRunHref } from "../lib/router.ts";
import { Row } from "./layout.tsx";
import { StateLabel } from "./state.tsx";
import { ElapsedTime, RelativeTime } from "./time.tsx";

type TimeRange = { started_at: string | null; ended_at: string | null };

function Timing({ state, range, at }: { state: string; range?: TimeRange; at: string | null }): VNode {
  return (
    <>
      <StateLabel state={state} />
      <span class="cell">{range && <ElapsedTime range={range} />}</span>
      <span class="cell wide">
        <RelativeTime at={at} />
      </span>
    </>
  );
}

export const formatRepoAndPull = (job: { repo: string; pull_request: number }): string =>
  `${formatRepoName(job.repo)}${job.pull_request ? ` #${job.pull_request}` : ""}`;

export function JobListItem({ job }: { job: JobRow }): VNode {
  // Only a coordinator can have succeeded without an outcome.
  const state = job.outcome ?? (job.state === "succeeded" ? "delegating" : job.state);
  return (
    <Row
      state={state}
      href={getRunHref(job.id)}
      title={job.title || job.id}
      details={[job.agent, job.type, formatRepoAndPull(job), job.why]}
    >
      <Timing state={state} range={job.state === "queued" ? undefined : job} at={job.created_at} />
    </Row>
  );
}

export function RunListItem({ run }: { run: RunSummary }): VNode {
  return (
    <Row
      state={run.state}
      href={getRunHref(run.id)}
      title={run.def}
      details={[formatRepoName(run.repo), run.branch, run.id]}
    >
      <Timing state={run.state} range={run} at={run.started_at} />
    </Row>
  );
}

export const getSessionHref = (session: Session): string => `/sessions/${session.id}`;

export function SessionListItem({ session, children }: { session: Session; children?: ComponentChildren }): VNode {
  const { status, title, command, cwd, agent, exit_code } = session;
  const details = [agent, command.join(" "), formatRepoName(cwd), exit_code ? `exit code ${exit_code}` : ""];
  return (
    <Row hasActions={Boolean(children)} state={status} href={getSessionHref(session)} title={title} details={details}>
      {children ?? <Timing state={status} at={session.exited_at ?? session.started_at} />}
    </Row>
  );
}
