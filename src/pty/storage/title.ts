import { readlinkSync, rmSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { getErrorCode } from "../../platform/errors.ts";
import { ensureStateDirectory, type Home } from "../../platform/home.ts";
import { collapseWhitespace, stripControlCharacters, truncateText } from "../../platform/text.ts";
import { getSessionsDirectory, type SessionRecord } from "./record.ts";

const MAX_TITLE_LENGTH = 80;
const MAX_SLUG_LENGTH = 40;

export function formatTitle(text: string): string {
  return truncateText(collapseWhitespace(stripControlCharacters(collapseWhitespace(text))), MAX_TITLE_LENGTH);
}

export function getSessionTitle({ name, firstPrompt, terminalTitle, command }: SessionRecord): string {
  const [program = "", ...args] = command;
  return name || firstPrompt || terminalTitle || formatTitle([basename(program), ...args].join(" "));
}

/** Returns the candidate slug for `ordinal`: `fix-the-build` for 1, `fix-the-build-2` for 2, and so on. */
export function createSlug(title: string, ordinal = 1): string {
  const suffix = ordinal > 1 ? `-${ordinal}` : "";
  const words = title.toLowerCase().match(/[\p{L}\p{N}][\p{L}\p{M}\p{N}]*/gu) ?? ["session"];
  // Truncation may end on a dash, or inside a surrogate pair.
  const stem = words.join("-").slice(0, MAX_SLUG_LENGTH - suffix.length);
  return stem.toWellFormed().replace(/-?\ufffd?$/, "") + suffix;
}

// A slug is a symlink to its session's id: creating one is atomic, so two runners never share a slug.
function getSlugPath(home: Home, slug: string): string {
  return join(getSessionsDirectory(home), "slugs", slug);
}

export function findSlugOwner(home: Home, slug: string): string | undefined {
  if (createSlug(slug) !== slug) return undefined;
  try {
    return readlinkSync(getSlugPath(home, slug));
  } catch {
    return undefined;
  }
}

export function releaseSlug(home: Home, { id, slug }: SessionRecord): void {
  if (findSlugOwner(home, slug) === id) rmSync(getSlugPath(home, slug), { force: true });
}

/** Claims an unused slug for the record's title, and releases its previous slug. */
export function claimSlug(home: Home, record: SessionRecord): string {
  ensureStateDirectory(home, "sessions", "slugs");
  for (let ordinal = 1; ; ordinal++) {
    const slug = createSlug(getSessionTitle(record), ordinal);
    if (slug === record.slug) return slug;
    try {
      symlinkSync(record.id, getSlugPath(home, slug));
    } catch (error) {
      if (getErrorCode(error) === "EEXIST") continue;
      throw error;
    }
    releaseSlug(home, record);
    return slug;
  }
}
