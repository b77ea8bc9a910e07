import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Session } from "../../../pty/client/sessions.ts";
import { ActionButton } from "../components/action.tsx";
import { Await, EmptyState, MetadataItem, NotFoundPage, PageHeader, RowGroup } from "../components/layout.tsx";
import { createLazyComponent } from "../components/lazy.tsx";
import { SessionListItem } from "../components/rows.tsx";
import { StatePill } from "../components/state.tsx";
import { RelativeTime } from "../components/time.tsx";
import { postJson } from "../lib/api.ts";
import { formatRepoName } from "../lib/format.ts";
import { useData } from "../lib/live.ts";
import { navigateTo } from "../lib/router.ts";

const LiveTerminal = createLazyComponent(async () => (await import("./terminal.tsx")).LiveTerminal);
const Replay = createLazyComponent(async () => (await import("./replay.tsx")).Replay);

function renderSessionItems(sessions: Session[]): VNode[] {
  const newestFirst = sessions.toSorted((a, b) => b.started_at.localeCompare(a.started_at));
  return newestFirst.map((session) => <SessionListItem key={session.id} session={session} />);
}

export function SessionsPage(): VNode {
  return (
    <>
      <PageHeader title="Sessions" metadata="Terminals that keep running when you leave them" />
      <Await value={useData<{ sessions: Session[] }>("sessions", { topic: "sessions" })}>
        {({ sessions }) =>
          sessions.length === 0 ? (
            <div class="card">
              <EmptyState icon="terminal" title="No sessions yet" command="gitmoot session start -- claude">
                Start an agent's own interface, or any program, and use it from here.
              </EmptyState>
            </div>
          ) : (
            <>
              <RowGroup title="Live">{renderSessionItems(sessions.filter(({ alive }) => alive))}</RowGroup>
              <RowGroup title="Ended">{renderSessionItems(sessions.filter(({ alive }) => !alive))}</RowGroup>
            </>
          )
        }
      </Await>
    </>
  );
}

function SessionView({ session }: { session: Session }): VNode {
  const { id, title, status, alive, resumable, command, cwd, exit_code, started_at } = session;
  const [replaying, setReplaying] = useState(false);
  const postSessionAction = async (name: string): Promise<void> => {
    await postJson(`sessions/${id}/${name}`);
    setReplaying(false);
  };
  const metadata = (
    <>
      <MetadataItem icon="terminal" title={command.join(" ")}>
        {command.join(" ")}
      </MetadataItem>
      <MetadataItem icon="folder" title={cwd}>
        {formatRepoName(cwd)}
      </MetadataItem>
      <MetadataItem icon="clock">
        Started <RelativeTime at={started_at} />
      </MetadataItem>
      {exit_code !== null && <MetadataItem icon="stop">Exit code {exit_code}</MetadataItem>}
      <code class="id">{id}</code>
    </>
  );
  return (
    <>
      <PageHeader title={title} badge={<StatePill state={status} />} metadata={metadata}>
        <ActionButton icon={replaying ? "terminal" : "restart"} run={() => setReplaying(!replaying)}>
          {replaying ? "Terminal" : "Replay"}
        </ActionButton>
        {alive && (
          <ActionButton key="kill" icon="stop" kind="danger" run={() => postSessionAction("kill")}>
            Kill
          </ActionButton>
        )}
        {!alive && (
          <ActionButton
            key="dismiss"
            confirm="Delete its history?"
            run={() => postSessionAction("dismiss").then(() => navigateTo("/sessions"))}
          >
            Dismiss
          </ActionButton>
        )}
        {resumable && (
          <ActionButton key="resume" icon="play" kind="primary" run={() => postSessionAction("resume")}>
            Resume
          </ActionButton>
        )}
      </PageHeader>
      <section class="screen" aria-label={replaying ? "Replay" : "Terminal"}>
        {replaying ? <Replay id={id} /> : <LiveTerminal key={started_at} id={id} />}
      </section>
      {alive && !replaying && (
        <p class="muted hint">
          What you type goes to the session. <kbd>Shift</kbd> <kbd>F6</kbd> leaves the terminal.
        </p>
      )}
    </>
  );
}

export function SessionPage({ id }: { id: string }): VNode {
  const loaded = useData<Session>(`sessions/${encodeURIComponent(id)}`, { topic: "sessions" });
  if (loaded.error?.status === 404) return <NotFoundPage reason={loaded.error.message} />;
  return <Await value={loaded}>{(session) => <SessionView session={session} />}</Await>;
}
