import { expect } from "bun:test";
import { buildResultScript } from "../support/lab.ts";
import { createTaskFixture } from "./support.ts";

export const MERGE_REQUEST_PATTERN = /PUT .*merge(-async)?$/;
export const FORBIDDEN_FAULT = {
  status: 403,
  message: "Resource not accessible by personal access token",
  times: Infinity,
};

/** Creates a fixture with a running daemon and a pull request. With `hasTask`, that is an approved task's. */
export async function createMergeFixture({ hasTask = false, isDraft = false, mergeGateConfig = {} } = {}) {
  const fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  lab.updateConfig({ merge_gate: mergeGateConfig });
  if (hasTask) await fixture.addReviewer("critic", buildResultScript("fine"));
  await lab.startDaemon();
  if (hasTask) await fixture.runImplement(...(isDraft ? [] : ["--ready"]));
  const pr = hasTask ? repo.getPull(1) : repo.openPull({ draft: isDraft });

  /** Comments `/gitmoot merge` on `pull`, and returns the first later reply with `text` or with the merge's result. */
  async function requestMerge(text, pull = pr) {
    const replyIndex = pull.listReplies().length;
    pull.addComment("/gitmoot merge");
    const isExpected = (reply) => reply.includes(text) || /Gitmoot (could not merge|merged)/.test(reply);
    return lab.waitUntil(`a reply with "${text}"`, () => pull.listReplies().slice(replyIndex).find(isExpected));
  }

  return Object.assign(fixture, {
    pr,
    async expectMergeHeld(reason, pull = pr) {
      const reply = await requestMerge(reason, pull);
      expect(reply).toContain("holding");
      expect(reply).toContain(reason);
      expect(lab.github.listRequests(MERGE_REQUEST_PATTERN)).toEqual([]);
    },
    async expectEnqueued() {
      expect(await requestMerge("to the merge queue")).toContain("Gitmoot added");
    },
    async expectMerged(pull = pr) {
      expect(await requestMerge("Gitmoot merged", pull)).toContain("Gitmoot merged");
      expect(pull.data.merged).toBeDefined();
    },
  });
}
