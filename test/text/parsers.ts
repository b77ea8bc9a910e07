// Each hand-written parser of text, with fragments of its syntax from which inputs are generated.
import { parseTemplate } from "../../src/agents/templates.ts";
import { findEnvelope } from "../../src/engine/attempt/envelope.ts";
import { parseResult } from "../../src/engine/attempt/result.ts";
import { parseDefinition } from "../../src/features/workflows/definition.ts";
import { parseCommandResult } from "../../src/features/workflows/results.ts";
import { PARAM_TYPES, parseValue } from "../../src/features/workflows/values.ts";
import { extractVisibleText } from "../../src/forge/markdown.ts";
import { sanitizeMarkdown } from "../../src/forge/sanitize.ts";
import { parseRepoAddress } from "../../src/git/remote-url.ts";
import { parseCommands } from "../../src/ingress/comments/grammar.ts";
import { parseDuration } from "../../src/platform/duration.ts";
import { GitmootError } from "../../src/platform/errors.ts";
import { redactSecrets } from "../../src/platform/redact.ts";
import { encodeKey, stripQueryResponses } from "../../src/pty/keys.ts";
import { classifyCliError } from "../../src/runtimes/failures.ts";

const splitFragments = (text) => [...text.split("¦"), " ", "\n", "a", "1"];
const MARKDOWN = splitFragments(
  "@a¦/gitmoot¦ review¦`¦```¦~~~¦> ¦- ¦1. ¦    ¦\t¦<!--¦-->¦<a¦ b=¦>¦<¦\"¦'¦*¦**¦_¦[¦]¦](¦![¦]: ¦(¦)¦|¦-¦:¦\\¦&¦#¦. ¦。¦\n\n¦https://¦fixes ¦/¦\u200B¦\ud83d¦=",
);
const YAML = splitFragments(
  "---\n¦id: a\n¦steps:\n¦params:\n¦  a:\n¦    run: x\n¦    needs: [a]\n¦    inputs: {A: a.b}\n¦    when: ¦: ¦- ¦? ¦[¦]¦{¦}¦, ¦&x ¦*x¦<<: ¦!t ¦\"¦'¦|¦#¦\t¦__proto__¦params.¦\u2028",
);
const JSON_TEXT = splitFragments('{"gitmoot_result":¦,"gitmoot_result":¦{¦}¦[¦]¦"¦\\¦,¦:¦"a":¦null¦\n{');
const SECRETS = splitFragments(
  `token¦PASSWORD¦_KEY¦=¦:¦"¦'¦\\¦(¦)¦[¦.¦,¦$¦{¦<¦--¦-¦A¦aB3¦://¦@¦eyJ¦sk-¦SG.¦xoxb-¦machine ¦login ¦password ¦Bearer ¦${"-".repeat(5)}BEGIN PRIVATE KEY-----¦…`,
);

function parseEnvelope(text) {
  const envelope = findEnvelope(text);
  return envelope && "value" in envelope ? parseResult(envelope.value) : envelope;
}

/** Returns `[name, fragments, parse]` for each parser. `parse` throws only if the parser crashes. */
export function listParsers(store) {
  const parsers = [
    ["comment commands", MARKDOWN, (text) => parseCommands(text, () => true)],
    ["visible text", MARKDOWN, extractVisibleText],
    ["sanitizing", MARKDOWN, (text) => sanitizeMarkdown(store, text)],
    ["redaction", SECRETS, (text) => redactSecrets(text, { A_TOKEN: "aaaaaaaaab" })],
    ["envelope", JSON_TEXT, parseEnvelope],
    ["step output", JSON_TEXT, (text) => parseCommandResult({ spec: {} }, text)],
    ["duration", splitFragments("0¦.¦s¦m¦ms¦h¦d¦-"), parseDuration],
    ["template", YAML, (text) => parseTemplate(`---\n${text}\n---\nbody`, "file")],
    ["workflow", YAML, parseDefinition],
    ["value", splitFragments("-¦+¦0¦true¦\r"), (text) => PARAM_TYPES.map((type) => parseValue({ type }, text))],
    ["key", splitFragments("alt-¦m+¦ctrl-¦^¦+¦-¦up¦😀"), encodeKey],
    ["terminal input", splitFragments("\x1b¦[¦?¦;¦P>|¦]11;rgb:¦R¦c"), (text) => stripQueryResponses(Buffer.from(text))],
    ["CLI error", splitFragments("status¦:¦error ¦429¦token ¦E¦ECONN"), (message) => classifyCliError({ message })],
    ["remote URL", splitFragments("https://¦ssh://¦git@¦@¦:¦/¦.¦.git¦[¦]¦%¦\r"), parseRepoAddress],
  ];
  const ignoreRejection = (error) => (error instanceof GitmootError ? undefined : Promise.reject(error));
  return parsers.map(([name, fragments, parse]) => [
    name,
    fragments,
    (text) => Promise.try(parse, text).catch(ignoreRejection),
  ]);
}
