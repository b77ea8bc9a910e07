import { buildResultScript, buildSavePromptScript, createTestLab } from "../support/lab.ts";

/** Creates a repo with one PR, and an agent `helper` that saves its prompt. The daemon is not started. */
export async function createFixture(script = buildResultScript("the answer")) {
  const lab = await createTestLab();
  lab.updateConfig({ github: { resend_after: "300ms" } });
  const repo = await lab.createRepo();
  const pr = repo.openPull();
  await lab.subscribeAgent("helper", `${buildSavePromptScript(lab.resolvePath("prompt"))}; ${script}`);
  const waitForReply = (text: string, thread = pr) =>
    lab.waitUntil(`a reply with ${text}`, () => thread.listReplies().find((body) => body.includes(text)));
  const countReplies = (text: string, thread = pr) => thread.listReplies().filter((body) => body.includes(text)).length;

  /**
   * Posts a sentinel command, waits for its reply, and returns the other replies. A PR's commands are handled in order.
   */
  async function flushReplies(thread = pr) {
    const sentinel = `sentinel${crypto.randomUUID().slice(0, 8)}`;
    thread.addComment(`/gitmoot retry ${sentinel}`);
    await waitForReply(sentinel, thread);
    return thread.listReplies().filter((body) => !/`sentinel\w{8}`/.test(body));
  }

  /** Waits for `pollCount` more completed requests for the comment feeds. */
  async function waitForPolls(pollCount: number) {
    const countPolls = () =>
      lab.github.listRequests(/GET .*\/(issues|pulls)\/comments$/).filter(({ status }) => status > 0).length;
    const targetCount = countPolls() + pollCount;
    await lab.waitUntil("more polls", () => countPolls() >= targetCount);
  }

  return {
    lab,
    github: lab.github,
    repo,
    pr,
    waitForReply,
    countReplies,
    flushReplies,
    waitForPolls,
    [Symbol.asyncDispose]: () => lab.destroy(),
  };
}

export const ACK_REPLY_TEXT = "Gitmoot queued `";
export const RESULT_REPLY_TEXT = "**Decision:**";

export function extractJobId(body: string): string {
  return /`(pr-comment-[^`]+)`/.exec(body)[1];
}
