import type { Artifact } from "../../app/views/runs.ts";
import { readRange } from "../../platform/files.ts";

const MAX_PREVIEW_BYTES = 128 << 10;

export interface ArtifactPreview {
  /** Null for a binary file. */
  text: string | null;
  truncated: boolean;
}

export function readArtifactPreview({ path, size }: Artifact): ArtifactPreview {
  const bytes = readRange(path, 0, MAX_PREVIEW_BYTES);
  if (bytes.includes(0)) return { text: null, truncated: false };
  return { text: new TextDecoder().decode(bytes), truncated: size > MAX_PREVIEW_BYTES };
}
