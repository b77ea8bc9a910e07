// The buttons and the answer form for a job that is waiting for user action.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Question } from "../../../db/shapes.ts";
import type { ResumeChoice } from "../../../platform/vocabulary.ts";
import { getJobRoute } from "../../paths.ts";
import type { WaitingInfo } from "../../views/jobs.ts";
import { isOffline, postJson } from "../lib/api.ts";
import { ActionButton, useAsyncAction } from "./action.tsx";

const postResume = (job: string, choice: ResumeChoice, text?: string): Promise<unknown> =>
  postJson(`${getJobRoute(job)}/resume`, { choice, text });

export function WaitingActions({ job, waiting }: { job: string; waiting: WaitingInfo }): VNode {
  if (waiting.kind === "blocked") {
    return (
      <>
        <ActionButton icon="restart" run={() => postJson(`${getJobRoute(job)}/retry`)}>
          Retry
        </ActionButton>
        <ActionButton run={() => postJson(`${getJobRoute(job)}/cancel`)}>Cancel</ActionButton>
      </>
    );
  }
  const isEscalation = waiting.kind === "escalation";
  return (
    <>
      {isEscalation && (
        <ActionButton icon="restart" run={() => postResume(job, "retry")}>
          Retry
        </ActionButton>
      )}
      <ActionButton run={() => postResume(job, "continue")}>
        {isEscalation ? "Go on without it" : "Let it decide"}
      </ActionButton>
      <ActionButton run={() => postResume(job, "abort")}>Abort</ActionButton>
    </>
  );
}

export function AnswerForm({ job, questions }: { job: string; questions: Question[] }): VNode {
  const [answers, setAnswers] = useState<string[]>([]);
  const [isPending, runAction] = useAsyncAction();
  const setAnswer = (index: number, text: string): void =>
    setAnswers(questions.map((_, i) => (i === index ? text : (answers[i] ?? ""))));
  function handleSubmit(event: Event): void {
    event.preventDefault();
    const lines = questions.map(({ id }, i) => (questions.length > 1 ? `${id}: ${answers[i] ?? ""}` : answers[i]));
    runAction(() => postResume(job, "answer", lines.join("\n")));
  }
  return (
    <form class="answers" onSubmit={handleSubmit}>
      {questions.map(({ id, prompt, choices = [] }, i) => (
        <fieldset key={id} disabled={isOffline}>
          <legend>{prompt}</legend>
          <div class="answer">
            {choices.map((choice) => (
              <button
                key={choice}
                type="button"
                class="chip"
                aria-pressed={answers[i] === choice}
                onClick={() => setAnswer(i, choice)}
              >
                {choice}
              </button>
            ))}
            <div class="answer-text">
              {choices.length === 0 && (
                <input
                  required
                  aria-label={prompt}
                  placeholder="Your answer"
                  value={answers[i] ?? ""}
                  onInput={(event) => setAnswer(i, event.currentTarget.value)}
                />
              )}
              {i === questions.length - 1 && (
                <button type="submit" class="button primary" aria-disabled={isPending}>
                  Answer
                </button>
              )}
            </div>
          </div>
        </fieldset>
      ))}
    </form>
  );
}
