import type { VNode } from "preact";
import { formatCountWithNoun } from "../../../platform/text.ts";
import type { Session } from "../../../pty/client/sessions.ts";
import type { Activity } from "../../views/activity.ts";
import type { RepoTotals, Totals } from "../../views/totals.ts";
import { Await, Card, DotSeparatedList, PageHeader, Row } from "../components/layout.tsx";
import { JobListItem, RunListItem, SessionListItem } from "../components/rows.tsx";
import { RelativeTime } from "../components/time.tsx";
import { formatInteger, formatRepoName } from "../lib/format.ts";
import { useData } from "../lib/live.ts";
import { appendQuery } from "../lib/router.ts";
import { AttentionCard, countAttentionItems } from "./attention.tsx";
import { StartCard } from "./start.tsx";
import { UsageCard } from "./usage.tsx";

function RunningCard({ activity: { running, counts }, sessions }: { activity: Activity; sessions: Session[] }): VNode {
  const working = sessions.filter(({ status }) => status === "working");
  const count = counts.running + working.length;
  const queueLink = counts.queued > 0 && <a href="/jobs?state=queued">{formatInteger(counts.queued)} waiting</a>;
  return (
    <Card title="Running" count={count} aside={queueLink}>
      {count === 0 ? (
        <p class="quiet-line">Nothing is running.</p>
      ) : (
        <ul class="rows">
          {running.map((job) => (
            <JobListItem key={job.id} job={job} />
          ))}
          {working.map((session) => (
            <SessionListItem key={session.id} session={session} />
          ))}
        </ul>
      )}
    </Card>
  );
}

function RecentCard({ recent }: Activity): VNode {
  return (
    <Card title="Recently ended" aside={recent.length > 0 && <a href="/jobs">All jobs</a>}>
      {recent.length === 0 ? (
        <p class="quiet-line">Finished runs and jobs will be listed here.</p>
      ) : (
        <ul class="rows">
          {recent.map((item) =>
            "def" in item ? <RunListItem key={item.id} run={item} /> : <JobListItem key={item.id} job={item} />,
          )}
        </ul>
      )}
    </Card>
  );
}

function ReposCard({ repos }: { repos: RepoTotals[] }): VNode {
  return (
    <Card title="Jobs by repository">
      {repos.length === 0 ? (
        <p class="quiet-line">No repository has had a job yet.</p>
      ) : (
        <ul class="rows">
          {repos.map(({ repo, jobs, running, last_job_at }) => (
            <Row
              key={repo}
              icon="folder"
              href={appendQuery("/jobs", { repo })}
              title={formatRepoName(repo)}
              details={[running > 0 && `${running} running`, <RelativeTime key="at" at={last_job_at} />]}
            >
              {formatInteger(jobs)}
            </Row>
          ))}
        </ul>
      )}
    </Card>
  );
}

/** Mounted after `activity` loads, because the daemon's first aggregation of a long history blocks other requests. */
function TotalsCards(): VNode {
  const totals = useData<Totals>("totals", { topic: "jobs", minIntervalMs: 1000 });
  return (
    <Await value={totals}>
      {({ usage, repos }) => (
        <>
          <UsageCard days={usage} />
          <ReposCard repos={repos} />
        </>
      )}
    </Await>
  );
}

export function HomePage(): VNode {
  const activity = useData<Activity>("activity", { topic: "jobs" });
  const sessions = useData<{ sessions: Session[] }>("sessions", { topic: "sessions" }).data?.sessions ?? [];
  const attentionCount = activity.data ? countAttentionItems(activity.data, sessions) : 0;
  const running = activity.data?.counts.running ?? 0;
  const summary = [
    attentionCount ? `${formatInteger(attentionCount)} waiting for you` : "Nothing needs you",
    running > 0 && `${formatCountWithNoun(running, "job")} running`,
  ];
  return (
    <>
      <PageHeader title="Home" metadata={<DotSeparatedList parts={activity.data ? summary : ["\u00a0"]} />} />
      <Await value={activity}>
        {(data) => (
          <>
            <AttentionCard activity={data} sessions={sessions} />
            <StartCard />
            <div class="columns">
              <div class="column">
                <RunningCard activity={data} sessions={sessions} />
                <RecentCard {...data} />
              </div>
              <div class="column">
                <TotalsCards />
              </div>
            </div>
          </>
        )}
      </Await>
    </>
  );
}
