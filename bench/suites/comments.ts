import { parseCommands } from "../../src/ingress/comments/grammar.ts";
import { sleepMs } from "../../src/platform/wait.ts";
import { buildResultScript, createTestLab } from "../../test/support/lab.ts";
import { DEFAULT_CONFIG, measureCommentToResultMs } from "../comments.ts";
import { type Figure, getMedian, getResidentMiB, measureDurationMs, type Suite, sampleMedian } from "../harness.ts";

const POLL_REQUEST_PATTERN = /GET .*\/(issues|pulls)\/comments$/;
type ReportFigure = (figure: Figure) => void;

/** Creates `count` PRs by copying one record: git is slow in the fake GitHub, and gitmoot never lists PRs here. */
function openPulls(repo, count: number) {
  const first = repo.openPull();
  for (let number = 2; number <= count; number++)
    repo.data.issues.push({ ...first.data, ...repo.host.createMetadata(), number, state: "open" });
  for (const { number } of repo.data.issues) repo.getPull(number).addComment("Looks fine.");
  return first;
}

async function measureOneRepo(reportFigure: ReportFigure): Promise<void> {
  await using lab = await createTestLab();
  lab.updateConfig(DEFAULT_CONFIG);
  const repo = await lab.createRepo();
  await lab.subscribeAgent("helper", buildResultScript("done"));
  const pr = repo.openPull();
  for (let i = 1; i < 20; i++) repo.openPull().addComment("Looks fine.");
  const pid = await lab.startDaemon();
  await sleepMs(5000);
  lab.github.requests.length = 0;
  await sleepMs(20_000);
  const pollCount = lab.github.listRequests(/issues\/comments$/).length;
  reportFigure({
    name: "Charged requests per idle poll, 20 open PRs",
    value: lab.github.countChargedRequests() / pollCount,
    unit: "",
    goal: { max: 0 },
  });
  reportFigure({
    name: "Idle daemon that polls one repo",
    value: await getResidentMiB(pid),
    unit: "MiB",
    goal: { max: 50 },
  });
  const value = await sampleMedian(9, (runIndex) => measureCommentToResultMs(lab, pr, runIndex, 9));
  const baseline = { label: "half the poll interval", value: 1000 };
  reportFigure({ name: "Comment to result comment", value, unit: "ms", goal: { max: 1900 }, baseline });
}

async function measureManyRepos(reportFigure: ReportFigure): Promise<void> {
  await using lab = await createTestLab();
  const prs = [];
  for (let i = 0; i < 100; i++) {
    const repo = await lab.createRepo(`acme/repo-${i}`);
    await lab.runGitmoot("repo", "add", repo.name, "--path", repo.checkout);
    prs.push(openPulls(repo, 50));
    // An idle repo's comments are old.
    for (const comment of repo.data.comments) comment.createdAt = comment.updatedAt = "2020-01-01T00:00:00Z";
  }
  const activePull = prs.at(-1);
  await lab.subscribeAgent("helper", buildResultScript("done"), { repos: [activePull.repo] });
  await lab.startDaemon();
  await lab.waitUntil(
    "a first read of every list",
    () => new Set(lab.github.requests.flatMap(({ path, status }) => (status === 304 ? path : []))).size === 200,
  );
  await lab.runGitmoot("daemon", "stop");
  lab.updateConfig(DEFAULT_CONFIG);
  lab.github.requests.length = 0;
  const pid = await lab.startDaemon();
  await sleepMs(62_000);
  const requestTimesMs = lab.github.listRequests(POLL_REQUEST_PATTERN).map((request) => request.receivedAt);
  const maxRequestsPerMinute = Math.max(
    ...requestTimesMs.map((start) => requestTimesMs.filter((at) => at >= start && at < start + 60_000).length),
  );
  const namePrefix = "100 repos with 50 open PRs each";
  reportFigure({
    name: `${namePrefix}: charged requests in an idle minute`,
    value: lab.github.countChargedRequests(),
    unit: "",
    goal: { max: 0 },
  });
  reportFigure({
    name: `${namePrefix}: most requests in a minute`,
    value: maxRequestsPerMinute,
    unit: "",
    goal: { max: 299 },
  });
  reportFigure({ name: `${namePrefix}: daemon memory`, value: await getResidentMiB(pid), unit: "MiB" });
  const replyLatenciesMs = await Promise.all(
    [activePull, ...prs.filter((_, i) => i % 20 === 0)].map((pr) =>
      measureDurationMs(() => {
        pr.addComment("/gitmoot help");
        return lab.waitUntil("the reply", () => pr.listReplies().length === 1);
      }),
    ),
  );
  reportFigure({
    name: `${namePrefix}: first reply in an idle repo`,
    value: getMedian(replyLatenciesMs) / 1000,
    unit: "s",
  });
  const value = await sampleMedian(5, (runIndex) => measureCommentToResultMs(lab, activePull, runIndex, 5));
  reportFigure({ name: `${namePrefix}: comment to result in a busy repo`, value, unit: "ms" });
}

/** Measured in this process, because the daemon does not report parse times. */
async function measureWorstCaseParsing(reportFigure: ReportFigure): Promise<void> {
  const repeatToLength = (text: string, size = 65_000) => text.repeat(size / text.length);
  const bodies = [
    `${repeatToLength("- ")}a`,
    repeatToLength(">"),
    repeatToLength("`a"),
    repeatToLength("<!--"),
    repeatToLength("a\n=\n", 5800),
    `${repeatToLength("+ ", 96)}\`\`\`${repeatToLength("\n", 2900)}`,
  ];
  const durationsMs = [];
  for (const body of bodies)
    durationsMs.push(await measureDurationMs(() => parseCommands(`${body}\n/gitmoot help`, () => true)));
  reportFigure({ name: "Parsing the slowest known comment", value: Math.max(...durationsMs), unit: "ms" });
}

export default {
  description: "With default settings, a shell agent and the fake GitHub.",
  async run(reportFigure) {
    for (const measure of [measureOneRepo, measureManyRepos, measureWorstCaseParsing]) await measure(reportFigure);
  },
} satisfies Suite;
