// Uses dist/gitmoot to write a home with every kind of record, as test/fixtures/homes/<version>.
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { version } from "../src/platform/self.ts";
import { root } from "../test/support/binary.ts";
import { buildCaseScript, buildResultScript, createTestLab } from "../test/support/lab.ts";
import { openRawStore } from "../test/support/store.ts";

await using lab = await createTestLab();
const definition = `description: Two steps
steps:
  first:
    run: echo kept >"$GITMOOT_ARTIFACTS/note.txt"; echo '{"n":1}'
    output: { n: { type: int } }
    artifacts: [note.txt]
  second: { run: "true", needs: [first], when: { first.n: 2 } }
`;
lab.writeFile(`${lab.home.dir}/workflows/pair.yaml`, definition);
const repo = await lab.createRepo();
const template = lab.writeFile(
  "t.md",
  "---\nid: mine\nname: Mine\ndescription: A template\ncapabilities: [ask]\n---\nBe brief.\n",
);
await lab.runGitmoot("agent", "template", "add", "mine", "--file", template);
const createDelegation = (id: string, agent: string, deps?: string[]) => ({
  id,
  agent,
  deps,
  action: "ask",
  prompt: id,
  failure_policy: "continue",
});
const delegatingScript = buildResultScript({
  summary: "split",
  delegations: [createDelegation("x", "fails"), createDelegation("y", "fails", ["x"])],
});
const scripts = {
  lead: buildCaseScript("GITMOOT_JOB_ID", {
    "*/continuation": buildResultScript({ summary: "joined é", findings: [{ title: "t" }] }),
    "*": delegatingScript,
  }),
  fails: "exit 3",
  asks: buildResultScript({ decision: "blocked", summary: "unsure", human_questions: [{ id: "q", prompt: "Which?" }] }),
};
for (const [name, script] of Object.entries(scripts))
  await lab.subscribeAgent(name, script, { flags: ["--template", "mine"] });
await lab.subscribeAgent(
  "builder",
  `echo new >feature.txt; ${buildResultScript({ decision: "implemented", summary: "built" })}`,
);
await lab.subscribeAgent("critic", buildResultScript("good"), { capabilities: ["review"] });
await lab.useGateway();
lab.useStub();
await lab.runGitmoot("agent", "type", "set", "pool", "--runtime", "claude");

await lab.startDaemon();
for (const agent of ["lead", "asks", "pool"])
  await lab.waitForJob((await lab.runGitmootJson<{ job_id: string }>("orchestrate", agent, "go")).job_id);
const { task } = await lab.runGitmootJson<{ task: string }>("agent", "implement", "builder", "add it");
const pull = repo.getPull(1);
pull.setCheck("build", "failure");
pull.addComment("/gitmoot merge");
await lab.waitUntil("the blocked merge", () => pull.listReplies().some((reply) => reply.includes("build")));
const run = await lab.runGitmootJson<{ id: string }>("run", "--def", "pair");
const session = await lab.runGitmoot("session", "start", "-d", "--cwd", "/", "--", "sh", "-c", "echo some scrollback");
await lab.runGitmoot("session", "wait", session, "--exit");
await lab.runGitmoot("daemon", "stop");
await lab.runGitmoot("agent", "ask", "lead", "still queued", "--background");

const jsonCommandLines = [
  ...["repo list", "agent list", "agent type list", "agent template show mine", "job list", "events", "task list"],
  ...[`task events ${task}`, "workflow runs", "session list"],
  ...(await lab.listJobs()).map(({ id }) => `job show ${id}`),
];
const expected = { json: {} as Record<string, unknown>, text: {} as Record<string, string> };
for (const line of jsonCommandLines) expected.json[line] = await lab.runGitmootJson(...line.split(" "));
for (const line of [`session tail ${session}`, "workflow show pair"])
  expected.text[line] = await lab.runGitmoot(...line.split(" "));
expected.json[`workflow show ${run.id}`] = { steps: (await lab.runGitmootJson("workflow", "show", run.id)).steps };

const outputDirectory = join(root, "test/fixtures/homes", version);
rmSync(outputDirectory, { recursive: true, force: true });
mkdirSync(outputDirectory, { recursive: true });
using db = openRawStore(lab);
db.prepare("vacuum into ?").run(lab.resolvePath("copy.db"));
writeFileSync(join(outputDirectory, "state.db.gz"), gzipSync(readFileSync(lab.resolvePath("copy.db"))));
for (const name of ["config.toml", "templates", "workflows", "runs", "sessions"]) {
  cpSync(join(lab.home.dir, name), join(outputDirectory, "files", name), { recursive: true });
}
writeFileSync(
  join(outputDirectory, "expected.json"),
  `${JSON.stringify(expected).replaceAll(lab.home.dir, "{home}")}\n`,
);
