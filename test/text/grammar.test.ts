import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { parseCommands } from "../../src/ingress/comments/grammar.ts";
import { measureRepeatedInput } from "./support.ts";

const propertyOptions = { seed: 20270109, numRuns: 400 };
const parseBody = (body: string) => parseCommands(body, (name) => ["a", "merge-bot", "b.c_"].includes(name));
const createJobCommand = (action, text = "", agent = "a") => ({ verb: "job", agent, action, text });

test.each([
  ["@a review、ロックを見て", createJobCommand("review", "ロックを見て")],
  ["@a，review。", createJobCommand("review")],
  ["/gitmoot 「a」 review…", createJobCommand("review")],
  ["@a review—the locks", createJobCommand("review", "the locks")],
  ["@a review(the locks)", createJobCommand("review", "(the locks)")],
  ['@a ask "why"?', createJobCommand("ask", '"why"?')],
  ["@a ask¿por qué?", createJobCommand("ask", "¿por qué?")],
  ["/gitmoot merge-bot review", createJobCommand("review", "", "merge-bot")],
  ["@b.c_ review", createJobCommand("review", "", "b.c_")],
  ["/gitmoot retry run-a.b-1/step_2。", { verb: "retry", job: "run-a.b-1/step_2" }],
  ["**/gitmoot a review**", createJobCommand("review")],
  ["Done.\n\n_@a review the snake_case names_\nand more", createJobCommand("review", "the snake_case names\nand more")],
  ["**@a** review this", createJobCommand("review", "this")],
  ["***/gitmoot a ask*** why", createJobCommand("ask", "why")],
  ["_**/gitmoot a ask**_ why", createJobCommand("ask", "why")],
  ["**/gitmoot a review:** the locks", createJobCommand("review", "the locks")],
  ["*@a implement*: the fix", createJobCommand("implement", "the fix")],
  ["__/gitmoot__ status", { verb: "status" }],
  ["**/gitmoot merge**.", { verb: "merge" }],
  ["/gitmoot 「merge」", { verb: "merge" }],
  ["/gitmoot: merge, please", { verb: "merge" }],
  ["/gitmoot merge it now, please. Thanks! 👍🏽 ❤️ :rocket:", { verb: "merge" }],
  ["/gitmoot merge this\nThe release is tomorrow, right?", { verb: "merge" }],
  ["Thanks! /gitmoot a review", createJobCommand("review")],
  ["Thanks! **/gitmoot a review**", createJobCommand("review")],
  ["Fixed (at last) 🎉 @a review: the locks", createJobCommand("review", "the locks")],
  ["直しました。@a review", createJobCommand("review")],
  ["/gitmoot a ask what is this? Say. /gitmoot status", createJobCommand("ask", "what is this? Say. /gitmoot status")],
  ["/gitmoot a ask about\n**/gitmoot merge** and why", createJobCommand("ask", "about\n**/gitmoot merge** and why")],
])("%j is one command", async (body, command) => {
  expect(await parseBody(body)).toEqual([command]);
});

test.each([
  "please /gitmoot a review",
  "Thanks, /gitmoot a review the locks",
  "Thanks! /gitmoot a reveiw",
  "LGTM. /gitmoot merge",
  "Careful. /gitmoot a implement pushes at once.",
  "Need a review? /gitmoot a review",
  "Ask an agent, e.g. /gitmoot a review",
  "Done. /gitmoot a review?",
  "**/gitmoot merge** runs the gate\n**/gitmoot status** shows why",
  "- /gitmoot a review\n- /gitmoot merge",
  "1. /gitmoot a review",
  "## /gitmoot a review",
  "/gitmoot merge? Or wait for Bob?",
  "**/gitmoot merge?**",
  "***/gitmoot a implement*** pushes at once",
  "/gitmoot merge after CI is fixed, not now",
  "/gitmoot merge conflicts are annoying",
  "/gitmoot merge now?",
  "/gitmoot merge #12",
  "/gitmoot merge、まだしないで",
  "**/gitmoot merge it tomorrow**",
  '/gitmoot "merge" does nothing here',
  "/gitmoot (merge, status, help) are the commands",
  "/gitmoot? Merge it by hand.",
])("%j starts nothing and gets one hint", async (body) => {
  expect(await parseBody(body)).toEqual([expect.objectContaining({ verb: "mistake", isUnclear: true })]);
});

test.each([
  "You can use /gitmoot a review to get a review.",
  "Thanks! `/gitmoot a review`",
  "`Thanks! /gitmoot a review`",
  'She wrote "Thanks! /gitmoot a review"',
  "She wrote “Thanks! /gitmoot a review: now”",
  "~~Thanks! /gitmoot a review~~",
  "<code>Thanks! /gitmoot a review</code>",
  "> Thanks! /gitmoot a review",
  "> **/gitmoot a review**",
  "    Thanks! /gitmoot a review",
  "Thanks! @a did well. Thanks! @alice review",
  "@a's review was good",
  "Run ./gitmoot status, or see https://example.com/gitmoot merge",
  "It is installed. /gitmoot is the directory, and /gitmoot/bin/a review",
  "Thanks! /gitmoot a review\n\n<!-- gitmoot:0123456789abcdef0123 -->",
])("%j contains no command", async (body) => {
  expect(await parseBody(body)).toEqual([]);
});

test.each(["/gitmoot ~~merge~~", "/gitmoot a ask|review|implement", "@a review's wrong", "/gitmoot mergeしないで"])(
  "%j is a mistake",
  async (body) => {
    expect(await parseBody(body)).toEqual([expect.objectContaining({ verb: "mistake" })]);
  },
);

const allCharacters = Array.from({ length: 0x1f000 }, (_, code) => String.fromCodePoint(code));
const prose = fc.constantFrom("ロック", "检查锁", "проверь", "راجع", "जाँचें", "έλεγξε", "확인", "ตรวจ", "בדוק", "éclair");
const prefix = fc.constantFrom("/gitmoot a", "@a");
const action = fc.constantFrom("ask", "review", "implement");

test("every punctuation character ends a word, and the text after it is kept", async () => {
  for (const mark of allCharacters.filter((character) => /\p{P}/u.test(character))) {
    expect([mark, await parseBody(`@a review${mark} text`)]).toEqual([mark, [createJobCommand("review", "text")]]);
    expect(await parseBody(`/gitmoot a review${mark}ロック`)).toEqual([
      createJobCommand("review", expect.stringMatching(/^.?ロック$/u)),
    ]);
  }
});

test("a command runs after a sentence in any script or in emphasis, and never in code or a quote", async () => {
  const fullStop = fc.constantFrom(". ", "! ", "。", "！", "। ", "۔ ", "։ ", "። ");
  const emphasis = fc.constantFrom("*", "**", "***", "_", "__");
  const property = fc.asyncProperty(
    prose,
    fullStop,
    emphasis,
    prefix,
    action,
    async (words, stop, mark, start, verb) => {
      for (const body of [`${words}${stop}${start} ${verb}`, `${words}\n${mark}${start} ${verb}${mark}`]) {
        expect(await parseBody(body)).toEqual([createJobCommand(verb)]);
        for (const enclosed of [`\`${body}\``, `~~~\n${body}\n~~~`, `> ${body}`, `<!-- ${body} -->`])
          expect(await parseBody(enclosed)).toEqual([]);
      }
    },
  );
  await fc.assert(property, { ...propertyOptions, numRuns: 150 });
});

test("a command in the middle of a sentence never runs", async () => {
  const mark = fc.constantFrom("", ",", ":", "、", "，", "،", " —", "?", "？", "...", " (");
  const property = fc.asyncProperty(
    prose,
    mark,
    prefix,
    action,
    prose,
    async (before, separator, start, verb, after) => {
      const commands = await parseBody(`${before}${separator} ${start} ${verb} ${after}`);
      expect(commands.filter(({ isUnclear }) => !isUnclear)).toEqual([]);
      expect(commands.length).toBeLessThan(2);
    },
  );
  await fc.assert(property, propertyOptions);
});

test.each(["@a ", "@a-", "! /gitmoot a review ", '"" @a ask', "(", "-", " ", "_", "、", "\n**@a"])(
  "a comment that repeats %j is parsed in linear time",
  async (unit) => {
    for (const start of ["", "**/gitmoot a ask ", "/gitmoot "])
      expect(await measureRepeatedInput(parseBody, unit, 65_000, start, ". @a review")).toBeLessThan(1500);
  },
);
