import type { Job } from "../../db/schema/jobs.ts";
import type { Store } from "../../db/store.ts";
import { getOutcomeJob, getWaitReason, listTreeJobs } from "../../engine/index.ts";
import { stripControlCharacters } from "../../platform/text.ts";
import { indentContinuationLines, printFields, printLines } from "../output.ts";

function printList(title: string, items: readonly unknown[] = []): void {
  const formatItem = (item: unknown): string => (typeof item === "string" ? item : JSON.stringify(item));
  if (items.length > 0)
    printLines(
      `${title}:`,
      ...items.map((item) => `- ${indentContinuationLines(stripControlCharacters(formatItem(item)))}`),
    );
}

/** Prints the result that determines the outcome of `job`, then each paused job in its tree. */
export function printJobResult(store: Store, job: Job, redactData = <Data>(data: Data): Data => data): void {
  const outcomeJob = getOutcomeJob(store, job);
  const { decision, summary, findings, needs, artifact_body } = redactData(outcomeJob.result) ?? {};
  const reason = redactData(job.reason ?? outcomeJob.reason ?? undefined);
  if (decision || reason) printFields({ decision, summary, reason });
  printList("findings", findings);
  printList("needs", needs);
  if (artifact_body) printLines("artifact_body:", artifact_body);
  for (const paused of job.outcome ? [] : listTreeJobs(store, job.rootId).filter(({ pause }) => pause)) {
    const questions = redactData(paused.result?.human_questions ?? []);
    printList(
      "questions",
      questions.map(
        ({ id, prompt, choices }) => `${id}: ${prompt}${choices?.length ? ` (${choices.join(" / ")})` : ""}`,
      ),
    );
    printLines(`next: ${getWaitReason(store, paused)}`);
  }
}
