import type { VNode } from "preact";
import { JOB_STATES } from "../../../platform/vocabulary.ts";
import type { JobPage } from "../../views/jobs.ts";
import { Icon } from "../components/icon.tsx";
import { Await, EmptyState, PageHeader } from "../components/layout.tsx";
import { JobListItem } from "../components/rows.tsx";
import { getStateLabel } from "../components/state.tsx";
import { formatRepoName } from "../lib/format.ts";
import { useData } from "../lib/live.ts";
import { appendQuery, currentUrl } from "../lib/router.ts";

export function JobsPage(): VNode {
  const { repo, state, before } = Object.fromEntries(currentUrl.use().searchParams);
  const page = useData<JobPage>(appendQuery("jobs", { repo, state, before }), { topic: "jobs" });
  return (
    <>
      <PageHeader title="Jobs" metadata="Every piece of work for an agent, newest first" />
      <nav class="filters" aria-label="Filters">
        {[undefined, ...JOB_STATES].map((option) => (
          <a
            key={option}
            class="chip"
            href={appendQuery("/jobs", { repo, state: option })}
            aria-current={option === state ? "true" : undefined}
          >
            {option ? getStateLabel(option) : "All"}
          </a>
        ))}
        {repo && (
          <a
            class="chip chosen"
            href={appendQuery("/jobs", { state })}
            aria-label={`${formatRepoName(repo)}: show every repository`}
          >
            <Icon name="folder" />
            {formatRepoName(repo)}
            <Icon name="close" />
          </a>
        )}
      </nav>
      <Await value={page}>
        {({ jobs, next }) => (
          <>
            <div class="card">
              {jobs.length > 0 && (
                <ul class="rows">
                  {jobs.map((job) => (
                    <JobListItem key={job.id} job={job} />
                  ))}
                </ul>
              )}
              {jobs.length === 0 && (repo || state) && <EmptyState icon="list" title="No job matches" />}
              {jobs.length === 0 && !repo && !state && (
                <EmptyState
                  icon="list"
                  title="No jobs yet"
                  command={'gitmoot agent ask AGENT "What does this repo do?"'}
                >
                  Jobs come from pull request comments, runs and the command line.
                </EmptyState>
              )}
            </div>
            <div class="actions pager">
              {before && (
                <a class="button" href={appendQuery("/jobs", { repo, state })}>
                  Newest
                </a>
              )}
              {next && (
                <a
                  class="button"
                  href={appendQuery("/jobs", { repo, state, before: next })}
                  onClick={() => scrollTo(0, 0)}
                >
                  Older
                </a>
              )}
            </div>
          </>
        )}
      </Await>
    </>
  );
}
