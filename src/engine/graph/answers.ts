// Parses a person's reply to a job's questions, and checks it against their choices.

import type { Answer, Question } from "../../db/shapes.ts";
import { createUsageError } from "../../platform/errors.ts";
import { isSameName, truncateText } from "../../platform/text.ts";
import { isBareCommand } from "../attempt/prompt.ts";
import type { Job } from "../context.ts";

/** A `run` step gets its answers in environment variables, each of which Linux limits to 128 KiB. */
const MAX_STEP_ANSWER_BYTES = 16 << 10;

/** Returns the text after each question's `id:` label, by id. A label at the start of a line takes precedence. */
function splitByLabels(questions: Question[], reply: string): Map<string, string> {
  const labels = questions
    .flatMap(({ id }) => {
      const label = `${RegExp.escape(id)}:`;
      const match = new RegExp(`^[ \\t]*${label}`, "m").exec(reply) ?? new RegExp(`\\s${label}`).exec(reply);
      return match ? { id, start: match.index, end: match.index + match[0].length } : [];
    })
    .sort((a, b) => a.start - b.start);
  return new Map(labels.map(({ id, end }, index) => [id, reply.slice(end, labels[index + 1]?.start).trim()]));
}

function listAnswerTexts(questions: Question[], reply: string): (string | undefined)[] {
  const [first] = questions;
  if (first && questions.length === 1) {
    const label = `${first.id}:`;
    return [reply.startsWith(label) && !first.choices?.includes(reply) ? reply.slice(label.length).trim() : reply];
  }
  const textsById = splitByLabels(questions, reply);
  // One unlabelled text can answer several open questions.
  const isFreeText = textsById.size === 0 && questions.every(({ choices }) => !choices?.length);
  return questions.map(({ id }) => (isFreeText ? reply : textsById.get(id)));
}

function matchChoice(job: Job, { id, choices = [] }: Question, text: string): string {
  const allowedChoices = choices.filter((choice) => choice.trim());
  if (allowedChoices.length === 0) return text;
  const match =
    allowedChoices.find((choice) => choice === text) ??
    allowedChoices.find((choice) => isSameName(choice.trim(), text));
  if (match !== undefined) return match;
  throw createUsageError(
    `${JSON.stringify(truncateText(text, 80))} is not a choice of question ${id} of job ${job.id}`,
    `answer with one of ${allowedChoices.map((choice) => JSON.stringify(choice)).join(", ")}`,
  );
}

/** Returns one answer for each question of `job`. Throws if one is missing, blank or not among its `choices`. */
export function parseAnswers(job: Job, reply: string): Answer[] {
  if (isBareCommand(job) && (Buffer.byteLength(reply) > MAX_STEP_ANSWER_BYTES || reply.includes("\0")))
    throw createUsageError(
      "the answer to a run step must be at most 16 KiB, with no NUL character",
      "answer with the path of a file",
    );
  const questions = job.result?.human_questions ?? [];
  const texts = listAnswerTexts(questions, reply);
  return questions.map((question, index) => {
    const text = texts[index];
    if (text) return { id: question.id, text: matchChoice(job, question, text) };
    const format = questions.map(({ id }) => `"${id}: ANSWER"`).join(" ");
    throw createUsageError(`question ${question.id} of job ${job.id} has no answer`, `write ${format}`);
  });
}
