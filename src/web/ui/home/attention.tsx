// The items that are waiting for user action, each with its buttons.
import type { VNode } from "preact";
import type { Session } from "../../../pty/client/sessions.ts";
import type { Activity } from "../../views/activity.ts";
import { Icon } from "../components/icon.tsx";
import { Card, Row } from "../components/layout.tsx";
import { formatRepoAndPull, getSessionHref, SessionListItem } from "../components/rows.tsx";
import { AnswerForm, WaitingActions } from "../components/waiting.tsx";
import { formatInteger } from "../lib/format.ts";
import { getRunHref } from "../lib/router.ts";
import { MergeListItem, TaskListItem } from "../lists/tasks.tsx";

const WAITING_LABELS = { questions: "has a question", escalation: "failed", blocked: "is blocked" };

const isAwaitingInput = (session: Session): boolean => session.status === "needs_input";

export function countAttentionItems({ counts, merges, tasks }: Activity, sessions: Session[]): number {
  return counts.waiting + merges.length + tasks.length + sessions.filter(isAwaitingInput).length;
}

export function AttentionCard({ activity, sessions }: { activity: Activity; sessions: Session[] }): VNode | null {
  const { waiting, merges, tasks, counts } = activity;
  const count = countAttentionItems(activity, sessions);
  if (count === 0) return null;
  const omittedCount = counts.waiting - waiting.length;
  return (
    <Card
      title="Needs you"
      count={count}
      class="needs"
      aside={omittedCount > 0 && <a href="/jobs?state=blocked">{formatInteger(omittedCount)} more</a>}
    >
      <ul class="rows">
        {waiting.map(({ waiting, ...job }) => (
          <Row
            hasActions
            key={`${job.id} ${job.attempt}`}
            state="blocked"
            href={getRunHref(job.id)}
            title={job.title || job.id}
            details={[
              formatRepoAndPull(job),
              `${job.agent} ${WAITING_LABELS[waiting.kind]}${waiting.reason ? `: ${waiting.reason}` : ""}`,
            ]}
            below={waiting.kind === "questions" && <AnswerForm job={job.id} questions={waiting.questions} />}
          >
            <WaitingActions job={job.id} waiting={waiting} />
          </Row>
        ))}
        {sessions.filter(isAwaitingInput).map((session) => (
          <SessionListItem key={session.id} session={session}>
            <a class="button" href={getSessionHref(session)}>
              <Icon name="terminal" />
              Answer its prompt
            </a>
          </SessionListItem>
        ))}
        {merges.map((merge) => (
          <MergeListItem key={formatRepoAndPull(merge)} merge={merge} />
        ))}
        {tasks.map((task) => (
          <TaskListItem key={task.id} task={task} />
        ))}
      </ul>
    </Card>
  );
}
