import { expect, test } from "bun:test";
import { stringify } from "smol-toml";
import { buildCommentJson } from "../../src/lab/github/json.ts";
import { buildResultScript } from "../support/lab.ts";
import { createTaskFixture, EDIT_SCRIPT, REQUEST_CHANGES_SCRIPT } from "./support.ts";

test("implement, review and merge work in CI runs, which share no state", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  await fixture.runImplement();
  const pr = repo.getPull(1);
  const critic = `if [ "$(wc -l <feature.txt)" -ge 3 ]; then ${buildResultScript("fine")}; else ${REQUEST_CHANGES_SCRIPT}; fi`;
  const agents = {
    builder: { runtime: "shell", session: EDIT_SCRIPT, capabilities: ["implement"] },
    critic: { runtime: "shell", session: critic, capabilities: ["review"] },
  };
  repo.commit({ ".github/gitmoot.toml": stringify({ agents }) });
  const runCiWithComment = async (text) => {
    const repository = { full_name: repo.name, clone_url: repo.url };
    const event = { action: "created", repository, issue: {}, comment: buildCommentJson(repo, pr.addComment(text)) };
    const env = { GITHUB_EVENT_PATH: lab.writeFile("event.json", JSON.stringify(event)) };
    const { jobs } = JSON.parse(await lab.runCommandOrThrow(["gitmoot", "ci", "--json"], { env }));
    return jobs.map(({ action }) => action);
  };

  pr.setCheck("ci", "success");
  expect(await runCiWithComment("/gitmoot critic review")).toEqual(["review"]);
  await runCiWithComment("/gitmoot merge");
  expect(pr.listReplies().at(-1)).toMatch(/critic requested changes[\s\S]*`\/gitmoot merge` again/);

  expect(await runCiWithComment("/gitmoot builder implement")).toEqual(["implement", "review", "implement", "review"]);
  pr.setCheck("ci", "success");
  await runCiWithComment("/gitmoot merge");
  expect(pr.listReplies().at(-1)).toContain("Gitmoot merged");
  expect(repo.bare.readFile("main", "feature.txt").trim().split("\n")).toHaveLength(3);
  expect(repo.bare.listRefs().has(`refs/heads/${pr.data.branch}`)).toBe(false);
});
