import type { VNode } from "preact";
import type { AgentOverview } from "../../views/agents.ts";
import { Await, Card, EmptyState, PageHeader, Row } from "../components/layout.tsx";
import { useData } from "../lib/live.ts";

function AgentOverviewCards({ agents, runtimes }: AgentOverview): VNode {
  return (
    <>
      <Card title="Your agents" count={agents.length}>
        {agents.length === 0 ? (
          <EmptyState icon="agent" title="No agents yet" command="gitmoot agent start planner --runtime claude">
            An agent is a name that comments and commands can address.
          </EmptyState>
        ) : (
          <ul class="rows">
            {agents.map(({ name, kind, runtime, role, model, policy, capabilities, repos }) => (
              <Row
                key={`${kind} ${name}`}
                icon="agent"
                title={name}
                details={[
                  kind === "type" && "type",
                  runtime,
                  model,
                  role,
                  `policy ${policy}`,
                  repos?.join(", ") ?? "every repo",
                ]}
              >
                {capabilities?.map((capability) => (
                  <span key={capability} class="badge">
                    {capability}
                  </span>
                ))}
              </Row>
            ))}
          </ul>
        )}
      </Card>
      <Card title="Runtimes" aside="On the daemon's PATH">
        <ul class="rows">
          {runtimes.map(({ name, installed, install }) => (
            <Row key={name} state={installed ? "succeeded" : "skipped"} title={name} details={[!installed && install]}>
              {installed ? "Installed" : "Not installed"}
            </Row>
          ))}
        </ul>
      </Card>
    </>
  );
}

export function AgentsPage(): VNode {
  const overview = useData<AgentOverview>("agents", { topic: "jobs", minIntervalMs: 2000 });
  return (
    <>
      <PageHeader title="Agents" metadata="Who can take work, and what they run on" />
      <Await value={overview}>{(data) => <AgentOverviewCards {...data} />}</Await>
    </>
  );
}
