// Reads the text of a live or exited session: tails it, follows it or searches it.
import type { Home } from "../../platform/home.ts";
import { generateAsciicast } from "../../platform/recording/asciicast.ts";
import { sleepMs } from "../../platform/wait.ts";
import { isSpinner } from "../../runtimes/tui/view.ts";
import type { TextState } from "../protocol.ts";
import { DEFAULT_SIZE, getSessionDirectory, readSessionRecord, type SessionRecord } from "../storage/record.ts";
import { findLastLinesOffset, getScrollbackEnd, readScrollback } from "../storage/scrollback.ts";
import { getSessionTitle } from "../storage/title.ts";
import { createResponseFilter, filterResponse, type Submission } from "../submission.ts";
import { connectToRunner, waitForExitCode } from "./connection.ts";

/** If the runner sends no response within this time, the scrollback file is read instead. */
const RESPONSE_TIMEOUT_MS = 10_000;
const MAX_CONSUMER_DELAY_MS = 100;
/** Shorter than the interval at which the runner sends states. */
const SOCKET_DRAIN_MS = 5;

interface WatchedState extends TextState {
  /** The last submitted line. Undefined if there is none, or if the session had already exited. */
  submission: Submission | undefined;
}

/**
 * Yields the current text state, then one after each change, until the session exits or `signal` aborts. A slow
 * consumer gets only the latest state.
 */
async function* watchTextStates(home: Home, id: string, signal?: AbortSignal): AsyncGenerator<WatchedState> {
  const pending: WatchedState[] = [];
  let submission: Submission | undefined;
  let hasResponded = false;
  let isClosed = false;
  let hasTimedOut = false;
  let resumeLoop = (): void => {};
  const channel = await connectToRunner(home, id, {
    onMessage(response) {
      if (response.type === "submission") ({ submission } = response);
      if (response.type !== "text") return;
      hasResponded = true;
      pending[0] = { ...response, submission };
      resumeLoop();
    },
    onClose() {
      isClosed = true;
      resumeLoop();
    },
  });
  const responseTimer = setTimeout(() => {
    hasTimedOut = !hasResponded;
    resumeLoop();
  }, RESPONSE_TIMEOUT_MS);
  // A consumer that blocks on its stdout also blocks the event loop, so outdated states wait in the socket's buffer.
  const skipStaleStates = async (): Promise<void> => {
    let latestState: WatchedState | undefined;
    do {
      latestState = pending[0];
      await sleepMs(SOCKET_DRAIN_MS);
    } while (pending[0] !== latestState);
  };
  signal?.addEventListener("abort", () => resumeLoop());
  channel?.send({ type: "follow" });
  try {
    while (channel && !isClosed && !hasTimedOut) {
      const state = pending.pop();
      const yieldedAtMs = performance.now();
      if (state) yield state;
      if (performance.now() - yieldedAtMs > MAX_CONSUMER_DELAY_MS) await skipStaleStates();
      // Yield the current state once even if `signal` has already aborted.
      if (hasResponded && signal?.aborted) return;
      if (state) continue;
      await new Promise<void>((resolve) => {
        resumeLoop = resolve;
      });
    }
  } finally {
    clearTimeout(responseTimer);
    channel?.end();
  }
  if (isClosed) await waitForExitCode(home, id);
  // The scrollback file ends with the last saved screen.
  yield { offset: getScrollbackEnd(getSessionDirectory(home, id)), screen: "", settled: 0, submission };
}

function splitLines(text: string): string[] {
  return text.match(/[^\n]*\n/g) ?? [];
}

/** Returns the start of the last `count` lines: the scrollback offset `from`, and how many screen lines to `skip`. */
function findTailStart(dir: string, { offset, screen }: TextState, count: number): { from: number; skip: number } {
  const screenLineCount = splitLines(screen).length;
  if (count === Number.POSITIVE_INFINITY) return { from: 0, skip: 0 };
  if (count < screenLineCount) return { from: offset, skip: screenLineCount - count };
  return { from: findLastLinesOffset(dir, offset, count - screenLineCount), skip: 0 };
}

function* decodeChunks(chunks: Iterable<Buffer>): Generator<string> {
  const decoder = new TextDecoder();
  for (const chunk of chunks) yield decoder.decode(chunk, { stream: true });
}

/** Yields the last `count` lines, in chunks. */
export async function* tailText(home: Home, id: string, count: number): AsyncGenerator<string> {
  const dir = getSessionDirectory(home, id);
  for await (const state of watchTextStates(home, id)) {
    const { from, skip } = findTailStart(dir, state, count);
    yield* decodeChunks(readScrollback(dir, from, state.offset));
    yield splitLines(state.screen).slice(skip).join("");
    return;
  }
}

export async function readLastLines(home: Home, id: string, count: number): Promise<string> {
  return (await Array.fromAsync(tailText(home, id, count))).join("");
}

/**
 * Yields the last `count` lines, then each new complete line, until the session exits. Calls `onSkip` when lines were
 * deleted from the scrollback before they were read.
 */
export async function* followText(home: Home, id: string, count: number, onSkip: () => void): AsyncGenerator<string> {
  const dir = getSessionDirectory(home, id);
  let offset: number | undefined;
  /** Screen lines already yielded. They are read again from the scrollback when they scroll off the screen. */
  let emittedLines: string[] = [];
  /** The start of a wrapped line whose end is still on the screen. */
  let partialLine = "";
  const handleGap = (): void => {
    [emittedLines, partialLine] = [[], ""];
    onSkip();
  };

  for await (const state of watchTextStates(home, id)) {
    const onGap = offset === undefined ? undefined : handleGap;
    if (offset === undefined) {
      const { from, skip } = findTailStart(dir, state, count);
      offset = from;
      emittedLines = splitLines(state.screen).slice(0, skip);
    }
    for (const chunk of decodeChunks(readScrollback(dir, offset, state.offset, onGap))) {
      const end = chunk.lastIndexOf("\n") + 1;
      if (end > 0) {
        const text = partialLine + chunk.slice(0, end);
        yield emittedLines.length > 0
          ? splitLines(text)
              .filter((line) => line !== emittedLines.shift())
              .join("")
          : text;
        partialLine = "";
      }
      partialLine += chunk.slice(end);
    }
    offset = state.offset;
    const completeLines = splitLines(state.screen).slice(0, state.settled);
    if (completeLines[0]) completeLines[0] = partialLine + completeLines[0];
    yield completeLines.filter((line, index) => line !== emittedLines[index] && !isSpinner(line)).join("");
    emittedLines = [...completeLines, ...emittedLines.slice(completeLines.length)];
  }
}

/** The maximum length, in characters, of a match that spans two chunks. */
const OVERLAP_LENGTH = 1 << 16;

type TextPredicate = (text: string) => boolean;

/**
 * Returns a function that tests `isMatch` on the text from `startOffset` up to the given state. With `submission`, only
 * the response to it is tested.
 */
function createTextSearch(
  dir: string,
  isMatch: TextPredicate,
  startOffset: number,
  submission?: Submission,
): (state: Pick<TextState, "offset" | "screen">) => boolean {
  const filter = submission && createResponseFilter(submission);
  let [offset, recent, partialLine] = [startOffset, "", ""];
  const onGap = (): void => {
    [recent, partialLine] = ["", ""];
  };
  return (state) => {
    for (const chunk of decodeChunks(readScrollback(dir, offset, state.offset, onGap))) {
      const text = partialLine + chunk;
      // Test whole lines only, so that ^ and $ do not match at a chunk boundary.
      const end = text.length > OVERLAP_LENGTH * 16 ? text.length : text.lastIndexOf("\n") + 1;
      partialLine = text.slice(end);
      recent += filter ? filterResponse(filter, text.slice(0, end)) : text.slice(0, end);
      if (end > 0 && recent && isMatch(recent)) return true;
      const overlapStart = recent.length - OVERLAP_LENGTH;
      if (overlapStart > 0) recent = recent.slice(recent.lastIndexOf("\n", overlapStart) + 1 || overlapStart);
    }
    offset = state.offset;
    const screenText = partialLine + state.screen;
    return isMatch(recent + (filter ? filterResponse(structuredClone(filter), screenText) : screenText));
  };
}

/**
 * Tests `isMatch` on the output after the last submitted line, or with `includesAll` on the text since the program last
 * started, and then on new output. Returns false if the session exits or `signal` aborts without a match.
 */
export async function waitForText(
  home: Home,
  { id, textStart }: SessionRecord,
  isMatch: TextPredicate,
  { signal, includesAll }: { signal: AbortSignal | undefined; includesAll: boolean },
): Promise<boolean> {
  const dir = getSessionDirectory(home, id);
  let search = includesAll ? createTextSearch(dir, isMatch, textStart) : undefined;
  let submission: Submission | undefined;
  for await (const state of watchTextStates(home, id, signal)) {
    if (!includesAll && state.submission && state.submission !== submission) {
      submission = state.submission;
      // The output that preceded the new line may not have been tested yet.
      if (search?.({ offset: submission.offset, screen: submission.beforeCursor.replace(/.*$/, "") })) return true;
      search = createTextSearch(dir, isMatch, submission.offset, submission);
    }
    search ??= createTextSearch(dir, isMatch, readSessionRecord(home, id)?.responseStart ?? textStart);
    if (search(state)) return true;
  }
  return false;
}

/** Yields the recording as an asciicast, in chunks. */
export async function* exportSession(home: Home, record: SessionRecord): AsyncGenerator<string> {
  // Requesting the text makes a live runner flush its buffers.
  await readLastLines(home, record.id, 0);
  const options = { title: getSessionTitle(record), createdAt: record.createdAt, defaultSize: DEFAULT_SIZE };
  let batch = "";
  for (const line of generateAsciicast(getSessionDirectory(home, record.id), options)) {
    batch += line;
    if (batch.length < OVERLAP_LENGTH) continue;
    yield batch;
    batch = "";
  }
  yield batch;
}
