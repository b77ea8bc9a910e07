import { GitmootError } from "../platform/errors.ts";
import { readWithLimit } from "../platform/files.ts";

/** Invalid UTF-8 is replaced, not refused, because piped text such as a diff may mix encodings. */
export function readStdin(maxBytes: number, next: string): string {
  const bytes = readWithLimit(0, maxBytes);
  if (!bytes) throw new GitmootError(`the text on stdin is over ${maxBytes >> 20} MiB`, next);
  return new TextDecoder().decode(bytes);
}
