/** `E_USAGE` is invalid input from the caller. `E_FAILED` is a valid operation that failed. */
type GitmootErrorCode = "E_USAGE" | "E_FAILED";

/** The error type for users: `message` is the cause, and `next` is the step that fixes it. */
export class GitmootError extends Error {
  override readonly name = "GitmootError";
  readonly next: string | undefined;
  readonly code: GitmootErrorCode;

  constructor(message: string, next?: string, code: GitmootErrorCode = "E_FAILED") {
    super(message);
    this.next = next;
    this.code = code;
  }
}

export function createUsageError(message: string, next?: string): GitmootError {
  return new GitmootError(message, next, "E_USAGE");
}

/** Returns the message of any thrown value, followed by its `next` step if it has one. */
export function describeError(error: unknown): string {
  if (error instanceof GitmootError && error.next) return `${error.message}; ${error.next}`;
  return error instanceof Error ? error.message : String(error);
}

/** Recognizes the errors of the OS, SQLite and git. */
export function isDiskFullError(error: unknown): boolean {
  return /disk is full|no space left|disk quota exceeded/i.test(describeError(error));
}

export function getErrorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}
