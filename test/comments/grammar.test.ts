import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { parseCommands } from "../../src/ingress/comments/grammar.ts";

const parseBody = (body: string) => parseCommands(body, (name) => name.toLowerCase() === "helper");
const createJobCommand = (action: string, text = "", agent = "helper") => ({ verb: "job", agent, action, text });

test.each([
  ["/gitmoot helper ask why?", createJobCommand("ask", "why?")],
  ["/gitmoot ask helper why?", createJobCommand("ask", "why?")],
  ["@helper review", createJobCommand("review")],
  ["@Helper, REVIEW: the  tests ", createJobCommand("review", "the  tests", "Helper")],
  ["\uFEFF \u00A0/GitMoot\u00A0\thelper\u3000Implement it\r\nwell\r\n", createJobCommand("implement", "it\nwell")],
  ["/gitmoot @helper ask why?", createJobCommand("ask", "why?")],
  ["/gitmoot helper ask\n\n    indented code", createJobCommand("ask", "    indented code")],
  ["Thanks!\n/gitmoot status", { verb: "status" }],
  ["- a list\n/gitmoot status", { verb: "status" }],
  ["> quoted\n\n/gitmoot merge.", { verb: "merge" }],
  ["`<!--` opens a comment\n/gitmoot status\n\n-->", { verb: "status" }],
  ["text\n/gitmoot status\n---", { verb: "status" }],
  ["/gitmoot", { verb: "help" }],
  ["/gitmoot retry `pr-comment-1/delegation/a`", { verb: "retry", job: "pr-comment-1/delegation/a" }],
  ["/gitmoot Resume J Answer Blue,\nplease", { verb: "resume", job: "J", choice: "answer", text: "Blue,\nplease" }],
])("%j is one command", async (body, command) => {
  expect(await parseBody(body)).toEqual([command]);
});

test.each([
  "```\n/gitmoot status\n```",
  "~~~~\n~~~\n/gitmoot status",
  "- item\n  ```\n  /gitmoot status\n  ```",
  "    /gitmoot status",
  "\t/gitmoot status",
  "> /gitmoot status",
  "> a quote that goes on\n/gitmoot status",
  "`/gitmoot status`",
  "a `span\n/gitmoot status\nof code`",
  "<!--\n/gitmoot status\n-->",
  "text <!--\n/gitmoot status\n-->",
  "<details><!--\n\n/gitmoot status\n\n--></details>",
  "<pre>\n\n/gitmoot status\n</pre>",
  "see /gitmoot status",
  "see\u2028/gitmoot status",
  "/gitmoots status",
  "@alice review this",
  "@helper/team review",
  "/gitmoot status\n\n<!-- gitmoot:0123456789abcdef0123 -->\r\n",
])("%j contains no command", async (body) => {
  expect(await parseBody(body)).toEqual([]);
});

test("instructions extend to the next command, and include code and mentions", async () => {
  const first = "this:\n```sh\n/gitmoot status\n```\n@alice review it too";
  expect(await parseBody(`Hello\n\n/gitmoot helper ask ${first}\n\n@helper review\nclosely`)).toEqual([
    createJobCommand("ask", first),
    createJobCommand("review", "closely"),
  ]);
});

test("a comment that quotes a gitmoot reply is still parsed", async () => {
  expect(await parseBody("/gitmoot status\n\n> Done\n> <!-- gitmoot:0123456789abcdef0123 -->")).toEqual([
    { verb: "status" },
  ]);
});

test.each([
  ["/gitmoot helper dance", "`dance` is not an action"],
  ["@helper", "the action is missing"],
  ["/gitmoot cancel\nJOB", "/gitmoot cancel JOB"],
  ["/gitmoot resume J maybe", "retry|continue|abort|answer"],
  ["/gitmoot ask", "/gitmoot ask AGENT"],
  ["/gitmoot help\n".repeat(51), "may hold 50 commands"],
  [`${"line\n".repeat(4000)}/gitmoot help`, "first line"],
  [`${"- ".repeat(30_000)}a\n\n/gitmoot help`, "too intricate"],
  [`${"+ ".repeat(1500)}\`\`\`${"\n".repeat(2900)}/gitmoot help`, "too intricate"],
])("invalid command %# reports its fix", async (body, fix) => {
  expect(await parseBody(body)).toEqual([
    expect.objectContaining({ verb: "mistake", problem: expect.stringContaining(fix) }),
  ]);
});

test("a long log after a command on the first line is not truncated", async () => {
  const log = "line\n".repeat(12_000).trim();
  expect(await parseBody(`/gitmoot helper ask\n${log}`)).toEqual([createJobCommand("ask", log)]);
});

const pieces = [
  "/gitmoot helper ask x",
  "@helper review",
  "/gitmoot",
  "```",
  "`",
  "> ",
  "- ",
  "    ",
  "<!--",
  "-->",
  "<div>",
  "text",
  " ",
  "\n",
  "\n",
  "\n\n",
];
const markdown = fc.array(fc.constantFrom(...pieces), { maxLength: 25 }).map((parts) => parts.join(""));

test("CRLF and a BOM do not affect parsing, and commands in a code fence or block quote are ignored", async () => {
  const property = fc.asyncProperty(markdown, async (text) => {
    expect(await parseBody(`\uFEFF${text.replaceAll("\n", "\r\n")}`)).toEqual(await parseBody(text));
    expect(await parseBody(`~~~\n${text}\n~~~`)).toEqual([]);
    expect(await parseBody(text.replace(/^/gm, "> "))).toEqual([]);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
