// Finds the commands in a comment's text, and tells them from prose that mentions one.

import { parseReplyMarker } from "../../features/replies.ts";
import {
  createSpanPredicate,
  findHtmlComments,
  MAX_LINES,
  normalizeMarkdown,
  parseMarkdownSpans,
} from "../../forge/markdown.ts";
import { type CommentCommand, isUnclearCommand, type ParsedCommand, parseCommand } from "./command.ts";

const MAX_COMMANDS = 50;
/** The position of a command is judged by at most this many characters before it. */
const MAX_CONTEXT_LENGTH = 1000;

/** `/gitmoot` or `@name` as a whole word, and not as a part of a path, an address or a team's name. */
const PREFIX_PATTERN =
  /(?<![A-Za-z\d/.~@\\-])(?:\/gitmoot|@([A-Za-z\d](?:[\w.-]{0,62}[A-Za-z\d])?(?:_(?=[\s:,]))?))(?=[\s\u200B\p{P}]|$)(?![/-]|[_.'’]+[A-Za-z\d])/giu;
/** Matches all that may precede a command on its line. Four columns of indentation make a code block. */
const LINE_START_PATTERN = /^(?! {0,3}\t| {4})[^\S\n]{0,16}\u200B{0,4}([*_]{0,3})$/;
/** A sentence that is not a question has ended. A full stop after an abbreviation or in an ellipsis ends none. */
const SENTENCE_END_PATTERN =
  /(?:(?<!\.\w?|^\W*\d+|\b(?:eg|ie|ex|cf|vs|etc))(?![?？؟])\p{Sentence_Terminal}|\p{Extended_Pictographic}\uFE0F?)[^\S\n]{0,4}[*_]{0,3}$/iu;
const QUESTION_MARK_PATTERN = /[?？؟]/;
/** Punctuation, or the marker of a list item or a heading. */
const CLAUSE_END_PATTERN = /[\p{P}+][^\S\n]{0,4}[*_]{0,3}$/u;
/** A quotation, a strikethrough, a link or an HTML element may be open. */
const ENCLOSURE_PATTERN =
  /^[^"]*"(?:[^"]*"[^"]*")*[^"]*$|[\p{Pi}\p{Ps}][^\p{Pi}\p{Pf}\p{Pe}]*$|(?:^|\s)'|~|<[a-z]|\|/iu;
/** A word or an emoji that does not change the meaning of `merge`. GitHub renders `:name:` as an emoji. */
const COURTESY_PATTERN =
  /\b(?:please|now|it|this|thanks|thank you)\b|:[a-z\d_+-]{1,40}:|\p{Extended_Pictographic}|[\p{Emoji_Modifier}\p{Regional_Indicator}]|\uFE0F|\u200D/giu;

type AgentPredicate = (name: string) => boolean;

interface Candidate {
  /** The offsets of the prefix. */
  start: number;
  end: number;
  /** The name in an `@name` prefix. */
  agent: string | undefined;
  /** The line before the prefix. */
  before: string;
  /** The emphasis marker before a prefix that starts its line, which may be empty. Undefined for any other prefix. */
  emphasis: string | undefined;
}

function listCandidates(text: string): Candidate[] {
  return [...text.matchAll(PREFIX_PATTERN)].map(({ index: start, 0: prefix, 1: agent }) => {
    const context = text.slice(Math.max(0, start - MAX_CONTEXT_LENGTH), start);
    const before = context.slice(context.lastIndexOf("\n") + 1);
    return { start, end: start + prefix.length, agent, before, emphasis: LINE_START_PATTERN.exec(before)?.[1] };
  });
}

const endsLine = (rest: string): boolean => /^[^\S\n]*(?:\n|$)/.test(rest);

function createHint(command: CommentCommand): CommentCommand {
  const problem = "it is unclear whether this comment gives a command; put the command at the start of its own line";
  return { verb: "mistake", problem, agent: "agent" in command ? command.agent : undefined, isUnclear: true };
}

/** Whether the first line of `text` has only courtesies and punctuation, and is not a question. */
function isCourtesyLine(text: string): boolean {
  const line = text.split("\n", 1)[0] ?? "";
  return !QUESTION_MARK_PATTERN.test(line) && !/[^\s\u200B`\p{P}]/u.test(line.replace(COURTESY_PATTERN, ""));
}

/** A merge cannot be undone, so it does not run as a question, as a quoted word, or with words that may qualify it. */
function parseUnemphasizedCommand(text: string, agent: string | undefined): CommentCommand {
  const { command, end } = parseCommand(text, agent);
  if (command.verb !== "merge") return command;
  const isMentioned = !/^[:,：，、]?[\s\u200B]*merge/i.test(text) && !endsLine(end.rest);
  if (!isMentioned && isCourtesyLine(`${end.punctuation} ${end.rest}`)) return command;
  const problem = "it is unclear whether this comment requests a merge; write `/gitmoot merge` on a line by itself";
  return { verb: "mistake", problem, isUnclear: true };
}

/** An `ask` is incomplete without its question. */
function isCompleteCommand(command: CommentCommand): boolean {
  return command.verb === "job" ? command.action !== "ask" || command.text !== "" : command.verb !== "mistake";
}

/** `text` extends from the prefix to the next command. */
function parseLineCommand(text: string, { agent, emphasis }: Candidate): CommentCommand {
  if (!emphasis) return parseUnemphasizedCommand(text, agent);
  const paragraph = text.split("\n\n", 1)[0] ?? "";
  const closer = [...emphasis].reverse().join("");
  const closerPattern = new RegExp(String.raw`(?<=\S|^)${RegExp.escape(closer)}(?![A-Za-z\d*_])`);
  const closerIndex = paragraph.search(closerPattern);
  if (closerIndex < 0) return createHint(parseCommand(text, agent).command);
  const [inside, outside] = [text.slice(0, closerIndex), text.slice(closerIndex + emphasis.length)];
  const command = parseUnemphasizedCommand(inside + outside, agent);
  // As in "**/gitmoot merge** runs the gate", a whole command in emphasis may be the subject of a sentence.
  const isWhole = inside.trim() !== "" && isCompleteCommand(parseCommand(inside, agent).command);
  const introducesText = command.verb === "job" && /[:：]/.test(`${inside.at(-1)}${outside[0]}`);
  return isWhole && !introducesText && !endsLine(outside.replace(/^[.。!！]/, "")) ? createHint(command) : command;
}

/** Whether a command that is a sentence of its own is complete, and cannot be the subject of a longer sentence. */
function isSelfContained({ command, end }: ParsedCommand): boolean {
  // A merge or a change to an existing job cannot be undone, so it needs its own line.
  if (!["job", "status", "help"].includes(command.verb) || !end.word || QUESTION_MARK_PATTERN.test(end.punctuation))
    return false;
  return endsLine(end.rest) || (command.verb === "job" && /[:：]/.test(end.punctuation));
}

/** Returns the command or hint for a prefix in the middle of a line, or undefined if it is only mentioned. */
function parseInlineCommand(text: string, candidate: Candidate, isAgent: AgentPredicate): CommentCommand | undefined {
  const parsed = parseCommand(text.slice(candidate.end), candidate.agent);
  const { command, end } = parsed;
  const isMisspelled = command.verb === "mistake";
  if (!end.word || (isMisspelled && (candidate.agent || !command.agent))) return undefined;
  if (ENCLOSURE_PATTERN.test(candidate.before)) return undefined;
  const startsSentence = SENTENCE_END_PATTERN.test(candidate.before);
  const isRequestForWork = (command.verb === "job" || command.verb === "merge") && endsLine(end.rest);
  if (!startsSentence && !CLAUSE_END_PATTERN.test(candidate.before) && !isRequestForWork) return undefined;
  if ("agent" in command && !isAgent(command.agent ?? "")) return undefined;
  return startsSentence && isSelfContained(parsed) ? command : createHint(command);
}

/** Drops the `candidates` inside code, quotes or HTML. Returns undefined if `text` exceeds a parser limit. */
async function filterProseCandidates(text: string, candidates: Candidate[]): Promise<Candidate[] | undefined> {
  const last = candidates.at(-1);
  // No block can enclose the start of a comment, so the common case needs no Markdown parser.
  if (!last || (last.emphasis !== undefined && !text.slice(0, last.start - last.emphasis.length).trim()))
    return candidates;
  const paragraphEnd = text.indexOf("\n\n", last.start);
  const listSpans = await parseMarkdownSpans(paragraphEnd < 0 ? text : text.slice(0, paragraphEnd));
  if (!listSpans) return undefined;
  const code = listSpans("code", "inlineCode");
  const hidden = findHtmlComments(text, createSpanPredicate(code), createSpanPredicate(listSpans("html")));
  const isEnclosed = createSpanPredicate([...code, ...hidden, ...listSpans("blockquote", "html")]);
  return candidates.filter(({ end }) => !isEnclosed(end - 1));
}

/** An unclear candidate beside a command is a part of that command's text. Without a command, one hint is enough. */
function parseLineCommands(text: string, candidates: Candidate[]): CommentCommand[] {
  const commands = candidates.map((candidate, index) => {
    const next = candidates[index + 1];
    return parseLineCommand(text.slice(candidate.end, next && next.start - next.before.length), candidate);
  });
  const clearCandidates = candidates.filter((_, index) => !isUnclearCommand(commands[index]));
  if (clearCandidates.length === candidates.length) return commands;
  return clearCandidates.length === 0 ? commands.slice(0, 1) : parseLineCommands(text, clearCandidates);
}

/** Returns at most one command or hint. Of several commands in running text, it is unclear which are meant. */
async function parseInlineCommands(
  text: string,
  candidates: Candidate[],
  isAgent: AgentPredicate,
): Promise<CommentCommand[]> {
  const commands = new Map<Candidate, CommentCommand>();
  for (const candidate of candidates.slice(0, MAX_COMMANDS)) {
    const command = parseInlineCommand(text, candidate, isAgent);
    if (command) commands.set(candidate, command);
  }
  const proseCandidates = (await filterProseCandidates(text, [...commands.keys()])) ?? [];
  const [first, second] = proseCandidates.map((candidate) => commands.get(candidate));
  return first ? [second ? createHint(first) : first] : [];
}

/** `isAgent` distinguishes a command that starts with `@name` from a mention of a person. */
export async function parseCommands(body: string, isAgent: AgentPredicate): Promise<CommentCommand[]> {
  if (parseReplyMarker(body)) return [];
  const text = normalizeMarkdown(body);
  const { line = [], inline = [] } = Object.groupBy(listCandidates(text), ({ emphasis }) =>
    emphasis === undefined ? "inline" : "line",
  );
  const candidates = await filterProseCandidates(
    text,
    line.filter(({ agent }) => !agent || isAgent(agent)),
  );
  if (!candidates) {
    const problem = `the comment is too intricate, or has over ${MAX_LINES} lines; put one command on its first line`;
    return [{ verb: "mistake", problem }];
  }
  if (candidates.length > MAX_COMMANDS) {
    return [{ verb: "mistake", problem: `a comment may hold ${MAX_COMMANDS} commands; split this one` }];
  }
  // After a command that starts a line, a prefix in the middle of a line is a part of that command's text.
  return candidates.length > 0 ? parseLineCommands(text, candidates) : parseInlineCommands(text, inline, isAgent);
}
