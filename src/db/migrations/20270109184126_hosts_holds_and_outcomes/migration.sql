CREATE TABLE `repo_locations` (
	`name` text COLLATE NOCASE PRIMARY KEY,
	`host` text,
	`slug` text,
	`former_slugs` text NOT NULL,
	`forge_id` text,
	`key_prefix` text NOT NULL
);
--> statement-breakpoint
ALTER TABLE `runs` ADD `definition_source` text;--> statement-breakpoint
ALTER TABLE `runs` ADD `secret_params` text DEFAULT '[]' NOT NULL;--> statement-breakpoint
ALTER TABLE `merges` ADD `ready_at` integer;--> statement-breakpoint
ALTER TABLE `merges` ADD `async_request_id` text;--> statement-breakpoint
ALTER TABLE `tasks` ADD `push_hold_reason` text;--> statement-breakpoint
ALTER TABLE `tasks` ADD `pull_version` integer DEFAULT 0 NOT NULL;--> statement-breakpoint
ALTER TABLE `tasks` ADD `pull_hold` text;--> statement-breakpoint
CREATE INDEX `jobs_outcome` ON `jobs` (coalesce(outcome, state)) WHERE coalesce(outcome, state) <> 'succeeded';--> statement-breakpoint
-- The comment grammar accepts more forms, so a comment that was already read must not be parsed again. A poll asks from
-- one second before the cursor, inclusive, so the cursor moves two seconds past the newest comment. It stays 15 s
-- behind the clock, as it does in the feed.
UPDATE `feeds` SET `since` = max(`since`, min(`active_at` + 2000, (unixepoch() - 15) * 1000));
