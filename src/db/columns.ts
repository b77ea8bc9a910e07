import { customType } from "drizzle-orm/sqlite-core";

/** A text column that compares case-insensitively and preserves case. */
export const caseInsensitiveText = customType<{ data: string }>({ dataType: () => "text COLLATE NOCASE" });
