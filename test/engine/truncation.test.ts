import { expect, test } from "bun:test";
import { createLabWithAgents, enqueueAsk } from "../support/jobs.ts";
import { buildCaseScript, buildResultScript, formatResultJson } from "../support/lab.ts";
import { createTaskFixture, EDIT_SCRIPT } from "../tasks/support.ts";

const createLongText = (length, lastWord) => `${"word ".repeat(length / 5)}${lastWord}`;

/** Shell code that copies the prompt to `name`.prompt, and every file that it names as complete to `name`.files. */
const buildCaptureScript = (lab, name) =>
  `cp "$GITMOOT_PROMPT_FILE" ${lab.resolvePath(name)}.prompt; ` +
  `sed -n 's/^This text was truncated.* in the file //p' "$GITMOOT_PROMPT_FILE" | xargs cat >${lab.resolvePath(name)}.files`;

/** Expects each of `words` to be missing from the captured prompt, and present in a file that it names. */
function expectOnlyInFiles(lab, name, words) {
  const [prompt, files] = [lab.readFile(`${name}.prompt`), lab.readFile(`${name}.files`)];
  expect(prompt).toContain("## Result format");
  expect(words.filter((word) => prompt.includes(word))).toEqual([]);
  expect(words.filter((word) => files.includes(word))).toEqual(words);
}

test("a confined coordinator gets a child's 150 kB result as a file, and so does a later job", async () => {
  const delegations = [{ id: "a", agent: "child", action: "ask", prompt: "write" }];
  await using lab = await createLabWithAgents({
    child: (lab) =>
      `cat ${lab.writeFile("result", formatResultJson({ summary: "long", artifact_body: createLongText(150_000, "CHILD_END") }))}`,
    later: (lab) => `${buildCaptureScript(lab, "later")}; ${buildResultScript("ok")}`,
  });
  const readFileScript = `tail -c 10 "$(sed -n 's/^This text was truncated.* in the file //p' "$GITMOOT_PROMPT_FILE")"`;
  const script = buildCaseScript("GITMOOT_JOB_ID", {
    "*/continuation": `printf '{"gitmoot_result":{"decision":"approved","summary":"read %s"}}' "$(${readFileScript} | tr A-Z a-z)"`,
    "*": buildResultScript({ summary: "split", delegations }),
  });
  lab.updateConfig({ runtimes: { confined: { command: ["sh", "-c", script] } } });
  await lab.runGitmoot("agent", "subscribe", "lead", "--runtime", "confined", "--repo", "acme/app");
  await lab.startDaemon();
  expect(await lab.runGitmoot("job", "watch", await enqueueAsk(lab, "lead"))).toContain("summary: read child_end");
  await lab.runGitmoot("agent", "ask", "later", "go");
  expectOnlyInFiles(lab, "later", ["CHILD_END"]);
});

test("a long description, a long comment and the oldest comments are given as files", async () => {
  await using fixture = await createTaskFixture();
  const { lab, repo } = fixture;
  await fixture.addReviewer("critic", `${buildCaptureScript(lab, "review")}; ${buildResultScript("ok")}`);
  const pr = repo.openPull({ body: createLongText(25_000, "DESCRIPTION_END") });
  pr.addComment("OLDEST_COMMENT");
  for (let index = 0; index < 30; index++) pr.addComment(`comment ${index}`);
  pr.addComment(createLongText(5000, "COMMENT_END"));
  await lab.runGitmoot("agent", "review", "critic", "go", "--pr", "1");
  expectOnlyInFiles(lab, "review", ["DESCRIPTION_END", "OLDEST_COMMENT", "COMMENT_END"]);
});

test("a fix gets the complete request and findings as files", async () => {
  await using fixture = await createTaskFixture((lab) => `${buildCaptureScript(lab, "fix")}; ${EDIT_SCRIPT}`);
  const { lab } = fixture;
  const findings = [createLongText(120_000, "FINDINGS_END")];
  const resultPath = lab.writeFile(
    "result",
    formatResultJson({ decision: "changes_requested", summary: "no", findings }),
  );
  await fixture.addReviewer("critic", `cat ${resultPath} && rm ${resultPath} || ${buildResultScript("ok")}`);
  await lab.runGitmoot("agent", "implement", "builder", createLongText(10_000, "REQUEST_END"));
  expectOnlyInFiles(lab, "fix", ["REQUEST_END", "FINDINGS_END"]);
  expect(lab.readFile("fix.prompt")).toContain("## The reviewers' findings");
});
