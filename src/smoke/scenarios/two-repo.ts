import type { PullRequest } from "../../lab/github/thread.ts";
import type { LabRepo } from "../../lab/lab.ts";
import { buildResultScript } from "../../lab/shell-agent.ts";
import { hasAll, hasNone } from "../matchers.ts";
import { defineScenario } from "../scenario.ts";

interface RepoFixture {
  name: string;
  content: string;
  question: string;
  repo: LabRepo;
  pr: PullRequest;
}

export default defineScenario({
  proves: "One daemon and one agent serve two repos, and nothing crosses between them",
  usesAgentCli: false,
  async run({ lab, beginAction, assertMatches, waitUntil, createUniqueValue }) {
    const createRepoFixture = async (name: string): Promise<RepoFixture> => {
      const [content, question] = [createUniqueValue("content"), createUniqueValue("question")];
      const repo = await lab.createRepo(`acme/${name}`, { files: { "NAME.txt": `${content}\n` } });
      return { name, content, question, repo, pr: repo.openPull() };
    };
    const [left, right] = [await createRepoFixture("left"), await createRepoFixture("right")];
    const fixturePairs = [
      [left, right],
      [right, left],
    ] as const;

    beginAction("one agent, which answers with a file of the repo, is subscribed to both");
    const [before, after] = buildResultScript("@").split("@");
    const save = `printf %s "$1" >"$GITMOOT_LAB/prompt-\${GITMOOT_REPO#*/}"`;
    await lab.subscribeAgent("shared", `read -r name <NAME.txt; ${save}; ${before}'"$name"'${after}`);
    await lab.subscribeAgent("local", buildResultScript("never"), { repos: [left.repo] });
    assertMatches("it serves both", await lab.runGitmoot("agent", "repos", "shared"), "acme/left\nacme/right");
    await lab.startDaemon();

    beginAction("it is asked a question on PR #1 of each");
    for (const [own] of fixturePairs) own.pr.addComment(`/gitmoot shared ask ${own.question}`);
    for (const [own, other] of fixturePairs) {
      await waitUntil(`${own.name} is answered from its own files`, () => own.pr.listReplies()[1], hasAll(own.content));
      assertMatches("and holds nothing of the other's", own.pr.listReplies().join(), hasNone(other.content));
      const prompt = assertMatches(
        "its prompt has its own question",
        lab.readFile(`prompt-${own.name}`),
        hasAll(own.question),
      );
      assertMatches("and nothing of the other's", prompt, hasNone(other.question, other.content));
      const jobs = await lab.runGitmootJson("job", "list", "--repo", own.repo.name);
      assertMatches("it lists only its own job", jobs, [{ repo: own.repo.name, state: "succeeded" }]);
    }

    beginAction("an agent of the first repo is asked on the second");
    right.pr.addComment("/gitmoot local ask anything");
    await waitUntil("the reply names the fix", () => right.pr.listReplies()[2], hasAll("agent allow"));
    assertMatches("no job is queued", await lab.listJobs(), hasNone({ agent: "local" }));
    assertMatches("the first repo hears nothing of it", left.pr.listReplies(), { length: 2 });
  },
});
