// Parses the words of one command.
import { truncateText } from "../../platform/text.ts";
import { ACTIONS, type Action, RESUME_CHOICES, type ResumeChoice } from "../../platform/vocabulary.ts";
import { matchKeyword, splitFirstWord, splitLeadingPunctuation, type WordSplit } from "./words.ts";

const VERBS = ["help", "status", "merge", "retry", "cancel", "resume", "ask"] as const;

export type CommentCommand =
  | { verb: "job"; agent: string; action: Action; text: string }
  | { verb: "help" | "status" | "merge" }
  | { verb: "retry" | "cancel"; job: string }
  | { verb: "resume"; job: string; choice: ResumeChoice; text: string }
  /**
   * An invalid command. `agent` is the word in the position of the agent name. With `isUnclear`, the text may not
   * have been meant as a command.
   */
  | { verb: "mistake"; problem: string; agent?: string; isUnclear?: true };

export interface ParsedCommand {
  command: CommentCommand;
  /** The last word that belongs to the command's syntax, and what follows it. */
  end: WordSplit;
}

export function isUnclearCommand(command: CommentCommand | undefined): boolean {
  return command?.verb === "mistake" && command.isUnclear === true;
}

/** Trims the whitespace around `text`, but keeps the indentation of code that starts on the next line. */
function trimInstructions(text: string): string {
  return text
    .replace(/^[^\S\n]*/, "")
    .replace(/^\n+/, "")
    .trimEnd();
}

function parseAgentCommand(agent: string, text: string): ParsedCommand {
  const end = splitFirstWord(text);
  const action = matchKeyword(ACTIONS, end.word);
  if (action) return { command: { verb: "job", agent, action, text: trimInstructions(end.rest) }, end };
  const cause = end.word ? `\`${truncateText(end.word, 40)}\` is not an action` : "the action is missing";
  const problem = `${cause}; write \`/gitmoot ${agent} ask|review|implement [text]\``;
  return { command: { verb: "mistake", agent, problem }, end };
}

function parseSlashCommand(text: string): ParsedCommand {
  const first = splitFirstWord(text);
  const second = splitFirstWord(first.rest);
  const verb = first.word ? matchKeyword(VERBS, first.word) : "help";
  const createUsageProblem = (usage: string): ParsedCommand => ({
    command: { verb: "mistake", problem: `write \`/gitmoot ${verb} ${usage}\`` },
    end: second,
  });
  switch (verb) {
    case "help":
    case "status":
    case "merge":
      return { command: { verb }, end: first };
    case "retry":
    case "cancel":
      return second.word ? { command: { verb, job: second.word }, end: second } : createUsageProblem("JOB");
    case "resume": {
      const end = splitFirstWord(second.rest);
      const choice = matchKeyword(RESUME_CHOICES, end.word);
      if (!choice) return createUsageProblem("JOB retry|continue|abort|answer [text]");
      return { command: { verb, job: second.word, choice, text: trimInstructions(end.rest) }, end };
    }
    case "ask":
      if (!second.word) return createUsageProblem("AGENT [text]");
      return {
        command: { verb: "job", agent: second.word, action: "ask", text: trimInstructions(second.rest) },
        end: second,
      };
    default:
      return parseAgentCommand(truncateText(first.word, 80), first.rest);
  }
}

/** `text` is what follows `/gitmoot`, or what follows `@agent` if `agent` is given. */
export function parseCommand(text: string, agent: string | undefined): ParsedCommand {
  const [, rest] = splitLeadingPunctuation(text);
  return agent ? parseAgentCommand(agent, rest) : parseSlashCommand(rest);
}
