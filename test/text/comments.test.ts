// Tests how the daemon treats unusual and edited commands.
import { expect, test } from "bun:test";
import { ACK_REPLY_TEXT, createFixture, RESULT_REPLY_TEXT } from "../comments/support.ts";

const HINT_TEXT = "at the start of its own line";

test("commands in emphasis or beside punctuation run, and an unclear one gets one hint", async () => {
  await using fixture = await createFixture();
  const { pr, lab } = fixture;
  await lab.startDaemon();
  for (const body of ["@helper ask、なぜ", "Thanks! /gitmoot helper ask", "**/gitmoot helper ask**"])
    pr.addComment(body);
  pr.addComment("Use /gitmoot helper ask for that. Or `/gitmoot helper ask`.\n\n> Thanks! /gitmoot helper ask");
  pr.addComment("please /gitmoot helper ask", "stranger");
  const unclear = pr.addComment("- /gitmoot helper ask\n- /gitmoot merge");
  await fixture.flushReplies();
  expect([fixture.countReplies(ACK_REPLY_TEXT), fixture.countReplies(HINT_TEXT)]).toEqual([3, 1]);

  fixture.repo.editComment(unclear, `Either:\n${unclear.body}`);
  await lab.waitUntil("the results", () => fixture.countReplies(RESULT_REPLY_TEXT) === 3);
  expect(await fixture.flushReplies()).toHaveLength(7);
  expect(fixture.github.listRequests(/graphql/)).toEqual([]);
});

test("a comment that started nothing may be corrected, until it has started something", async () => {
  await using fixture = await createFixture();
  const { pr, repo, lab } = fixture;
  await lab.startDaemon();
  const comment = pr.addComment("/gitmoot helper aks why?");
  await fixture.waitForReply("`aks` is not an action");
  repo.editComment(comment, "/gitmoot hepler ask why?");
  await fixture.waitForReply("hepler");
  await lab.runGitmoot("daemon", "restart");
  repo.editComment(comment, "/gitmoot helper ask why?");
  await fixture.flushReplies();
  expect(fixture.countReplies(ACK_REPLY_TEXT)).toBe(1);

  await fixture.waitForReply(RESULT_REPLY_TEXT);
  repo.editComment(comment, "/gitmoot helper ask why not?\n/gitmoot helper review");
  expect(await fixture.flushReplies()).toHaveLength(4);
  expect(await lab.listJobs()).toHaveLength(1);
});

test("a comment that someone else has edited does not run with its author's rights", async () => {
  await using fixture = await createFixture();
  const { pr, repo, lab } = fixture;
  const editedWhileDown = pr.addComment("first");
  repo.editComment(editedWhileDown, "/gitmoot helper ask one", `${editedWhileDown.author}[bot]`);
  editedWhileDown.updatedAt = new Date(Date.parse(editedWhileDown.createdAt) + 1000).toISOString().replace(".000", "");
  const [comment, other] = [pr.addComment("second"), pr.addInlineComment("third", { path: "README.md", line: 1 })];
  await lab.startDaemon();
  await fixture.flushReplies();
  await fixture.waitForPolls(4);

  repo.editComment(comment, "/gitmoot helper ask two", "colleague");
  await fixture.flushReplies();
  expect(await lab.listJobs()).toEqual([]);
  // The author's later edit may keep the other's command without the author noticing it.
  repo.editComment(comment, "Typo fixed.\n/gitmoot helper ask two");
  repo.editComment(other, "/gitmoot helper ask three", null);
  await fixture.waitForReply("does not say by whom");
  expect(await fixture.flushReplies()).toEqual([
    expect.stringContaining(`edited by \`${comment.author}[bot]\``),
    expect.stringContaining("edited by `colleague`"),
    expect.stringContaining("write the command in a new comment"),
  ]);
  expect(await lab.listJobs()).toEqual([]);
});
