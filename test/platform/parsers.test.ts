import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { parseTemplate } from "../../src/agents/templates.ts";
import { parseCommandLine } from "../../src/cmd/args.ts";
import { parseConfig } from "../../src/config/load.ts";
import { parseRepoUrl } from "../../src/git/remote-url.ts";
import { formatDuration, parseDuration } from "../../src/platform/duration.ts";
import { GitmootError } from "../../src/platform/errors.ts";
import { quoteShellWord } from "../../src/platform/exec.ts";
import { redactSecrets } from "../../src/platform/redact.ts";

const propertyOptions = { seed: 20270102, numRuns: 300 };
const createFragmentArbitrary = (...pieces) =>
  fc.array(fc.oneof(fc.constantFrom(...pieces), fc.string({ maxLength: 3 })), { maxLength: 20 });

test("parseDuration sums its units, and round-trips with formatDuration", async () => {
  await fc.assert(
    fc.property(fc.nat(23), fc.nat(59), (hours, minutes) => {
      const ms = hours * 3_600_000 + minutes * 60_000;
      expect(parseDuration(`${hours}H ${minutes}m`)).toBe(ms);
      expect(parseDuration(formatDuration(ms))).toBe(ms);
    }),
    propertyOptions,
  );
  expect(["", "5", "m", "-1s", "1x", "1s2", "25d"].map(parseDuration)).toEqual(Array(7).fill(undefined));
});

test.each([
  ["https://github.com/acme/app.git", "acme/app"],
  ["https://user:secret@ghe.example:8443/acme/app/", "acme/app"],
  ["ssh://git@host:2222/acme/app.js.git", "acme/app.js"],
  ["git@github.com:acme/app.git", "acme/app"],
  ["work:acme/app", "acme/app"],
  ["/srv/git/acme/app.git", undefined],
  ["file:///srv/acme/app", undefined],
  ["host:../..", undefined],
])("the remote %s names %s", (url, repo) => {
  expect(parseRepoUrl(url)).toBe(repo);
});

test("shellQuote makes any text a single shell word", async () => {
  const words = (await fc.sample(fc.string({ unit: "grapheme-ascii" }), propertyOptions)).map((word) =>
    word.replaceAll("\0", ""),
  );
  const { stdout } = Bun.spawnSync(["sh", "-c", `printf '%s\\0' ${words.map(quoteShellWord).join(" ")}`]);
  expect(stdout.toString().split("\0").slice(0, -1)).toEqual(words);
});

test("secrets are redacted, and prose about them is not", () => {
  const secrets = [
    `ghp_${"a1".repeat(18)}`,
    `sk-ant-${"x".repeat(30)}`,
    "hunter2",
    "s3cretvalue",
    "pa55",
    "from-the-environment",
  ];
  const text = `${secrets[0]} ${secrets[1]} DB_PASSWORD=hunter2 "api_key": "s3cretvalue" https://me:pa55@host/ from-the-environment`;
  const redacted = redactSecrets(text, { MY_TOKEN: "from-the-environment" });
  expect(secrets.filter((secret) => redacted.includes(secret))).toEqual([]);
  const prose = "The token: expired. Check if token == null, and see https://host:8080/a@b.";
  expect(redactSecrets(prose, { SHORT_TOKEN: "1" })).toBe(prose);
});

const flags = { a: { type: "positional" }, r: { type: "string", multiple: true }, json: { type: "boolean" } };

test.each([
  [
    "a config",
    createFragmentArbitrary(
      "[daemon]\n",
      "[agents.a]\n",
      "poll",
      "workers",
      "runtime",
      "=",
      '"2s"',
      "4",
      "\n",
      "[",
      "]",
    ),
    (parts) => parseConfig(parts.join(""), "f"),
  ],
  [
    "a template",
    createFragmentArbitrary("---\n", "id: a\n", "name: ", "description: d\n", "capabilities: [ask]\n", "*x", "\r\n"),
    (parts) => parseTemplate(parts.join(""), "f"),
  ],
  [
    "a command line",
    createFragmentArbitrary("--r", "--json", "--", "-", "--r=", "--json=x", "-x"),
    (parts) => parseCommandLine(flags, parts),
  ],
])("arbitrary input as %s is parsed or rejected with a GitmootError", async (_, input, parse) => {
  await fc.assert(
    fc.property(input, (parts) => {
      try {
        expect(parse(parts)).toBeObject();
      } catch (error) {
        expect(error).toBeInstanceOf(GitmootError);
      }
    }),
    propertyOptions,
  );
});
