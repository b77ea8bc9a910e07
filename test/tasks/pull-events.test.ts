import { expect, test } from "bun:test";
import { openStore } from "../../src/db/store.ts";
import { storeEvent } from "../../src/ingress/inbox.ts";
import { createTaskFixture } from "./support.ts";

test("a pull request's state that was pending when the daemon stopped is read again, not replayed", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  await fixture.runImplement();
  const { state } = await fixture.getLatestTask();
  // The pull request was closed before the stop, and has been reopened since.
  const pull = { number: 1, state: "closed", head: { sha: repo.getPull(1).getHeadSha() } };
  const store = openStore(lab.home);
  storeEvent(store, { type: "pull_updated", key: `pull/${repo.name}#1`, repo: repo.name, pr: 1, pull });
  store.close();
  await lab.startDaemon();
  await lab.waitUntil("an unchanged list", () =>
    lab.github.listRequests(/GET .*\/pulls$/).some(({ status }) => status === 304),
  );
  expect((await fixture.getLatestTask()).state).toBe(state);
});
