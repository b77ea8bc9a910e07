import { expect, test } from "bun:test";
import { MIGRATIONS } from "../../src/db/migrate.ts";
import { createFixture } from "../comments/support.ts";
import { openRawStore } from "../support/store.ts";

test("an upgrade does not run an old comment that only the wider grammar reads as a command", async () => {
  await using fixture = await createFixture();
  const { lab, pr } = fixture;
  await lab.startDaemon();
  await fixture.waitForPolls(4);
  await lab.runGitmoot("daemon", "stop");
  // The previous release's cursor stays behind a comment that it has read, until 25 comments follow it.
  const readAt = Math.floor(Date.now() / 1000) * 1000 - 60_000;
  const timestamp = new Date(readAt).toISOString().replace(".000", "");
  Object.assign(pr.addComment("Thanks! /gitmoot helper ask"), { createdAt: timestamp, updatedAt: timestamp });
  using db = openRawStore(lab);
  db.prepare("update feeds set baseline = ?1 - 5000, since = ?1 - 5000, active_at = ?1").run(readAt);
  db.exec(/UPDATE `feeds`.*/.exec(MIGRATIONS.join("\n"))[0]);

  await lab.startDaemon();
  expect(await fixture.flushReplies()).toEqual([]);
});
