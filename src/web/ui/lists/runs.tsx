import type { VNode } from "preact";
import type { RunSummary } from "../../../app/views/runs.ts";
import { Icon } from "../components/icon.tsx";
import { Await, EmptyState, PageHeader } from "../components/layout.tsx";
import { RunListItem } from "../components/rows.tsx";
import { useData } from "../lib/live.ts";

export function RunsPage(): VNode {
  return (
    <>
      <PageHeader title="Runs" metadata="The newest executions of your definitions">
        <a class="button primary" href="/#start">
          <Icon name="play" />
          Start a run
        </a>
      </PageHeader>
      <Await value={useData<{ runs: RunSummary[] }>("runs?limit=100", { topic: "jobs" })}>
        {({ runs }) => (
          <div class="card">
            {runs.length > 0 ? (
              <ul class="rows">
                {runs.map((run) => (
                  <RunListItem key={run.id} run={run} />
                ))}
              </ul>
            ) : (
              <EmptyState icon="graph" title="No runs yet" command="gitmoot run --def arith">
                Start one from the home page, or in any git repository.
              </EmptyState>
            )}
          </div>
        )}
      </Await>
    </>
  );
}
