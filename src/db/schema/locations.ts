import { sqliteTable, text } from "drizzle-orm/sqlite-core";
import { caseInsensitiveText } from "../columns.ts";

/** Where a repo is hosted. A row outlives the repo's registration, as its jobs and pending writes do. */
export const repoLocations = sqliteTable("repo_locations", {
  /** `repos.name` */
  name: caseInsensitiveText().primaryKey(),
  /** Null if the remote is a local path, which stands for the default host. */
  host: text(),
  /** Its current `owner/repo` on the host. Null if it is on no forge. */
  slug: text(),
  /** Its slugs before renames and transfers, which the forge redirects. */
  formerSlugs: text("former_slugs", { mode: "json" }).$type<string[]>().notNull(),
  /** The forge's id, which a rename or a transfer does not change. Null until the forge has been asked. */
  forgeId: text("forge_id"),
  /** Precedes a comment's key in the inbox, because comment ids are unique only within a host. */
  keyPrefix: text("key_prefix").notNull(),
});

export type RepoLocation = typeof repoLocations.$inferSelect;
