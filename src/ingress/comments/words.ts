// Splits a command into words. Whitespace, an emoji and the punctuation of any script end a word.
import { stripInvisibleCharacters } from "../../forge/markdown.ts";

/** Between letters, these join the parts of one word, as in `merge-bot`, `a.b`, `job/child` and `review's`. */
const WORD_PATTERN =
  /^(?:[^\s`\p{P}\p{Extended_Pictographic}]|[-_./'’]{1,8}(?=[A-Za-z\d])){0,2000}(?:[-_]{1,8}(?!\S))?/u;
/** Spaces on the same line, then the quotes, emphasis, backticks or `@` that open the word. */
const LEADING_PATTERN = /^(?:[^\S\n]|\u200B)*[`\p{P}]{0,8}/u;
/** All punctuation up to the next space. If text follows at once, only what cannot be the start of that text. */
const TRAILING_PATTERN = /^(?:[`\p{P}]{1,40}(?!\S)|[`\p{Terminal_Punctuation}\p{Pd}\p{Pe}\p{Pf}…・]{0,40})/u;

export interface WordSplit {
  /** Empty if the line has no more words. */
  word: string;
  /** The punctuation that is attached to the end of `word`. */
  punctuation: string;
  rest: string;
}

export function splitLeadingPunctuation(text: string): [punctuation: string, rest: string] {
  const punctuation = TRAILING_PATTERN.exec(text)?.[0] ?? "";
  return [punctuation, text.slice(punctuation.length)];
}

/** Splits off the first word on the current line. */
export function splitFirstWord(text: string): WordSplit {
  const unindented = text.replace(LEADING_PATTERN, "");
  const word = WORD_PATTERN.exec(unindented)?.[0] ?? "";
  const [punctuation, rest] = splitLeadingPunctuation(unindented.slice(word.length));
  return { word: stripInvisibleCharacters(word), punctuation, rest };
}

/** A name may end with `-` or `_`, but after a keyword they are punctuation. */
export function matchKeyword<Word extends string>(keywords: readonly Word[], word: string): Word | undefined {
  return keywords.find((keyword) => keyword === word.toLowerCase().replace(/[-_]{1,8}$/, ""));
}
