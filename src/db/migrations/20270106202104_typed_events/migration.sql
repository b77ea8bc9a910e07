ALTER TABLE `inbox` RENAME COLUMN `comment` TO `event`;--> statement-breakpoint
ALTER TABLE `events` RENAME COLUMN `job_id` TO `subject_id`;--> statement-breakpoint
ALTER TABLE `events` ADD `topic` text DEFAULT 'job' NOT NULL;--> statement-breakpoint
ALTER TABLE `events` ADD `data` text;--> statement-breakpoint
ALTER TABLE `jobs` ADD `source` text DEFAULT '{"kind":"cli"}' NOT NULL;--> statement-breakpoint
ALTER TABLE `jobs` ADD `reply_target` text;--> statement-breakpoint
ALTER TABLE `jobs` ADD `timer_ms` integer;--> statement-breakpoint
ALTER TABLE `runs` ADD `uses_checkout` integer DEFAULT true NOT NULL;--> statement-breakpoint
DROP INDEX `lock_events_branch`;--> statement-breakpoint
DROP INDEX `task_events_task`;--> statement-breakpoint
DROP INDEX `inbox_waiting`;--> statement-breakpoint
DROP INDEX `runs_one_at_a_time`;--> statement-breakpoint
CREATE INDEX `events_lock` ON `events` (`id`) WHERE topic = 'lock';--> statement-breakpoint
CREATE INDEX `inbox_waiting` ON `inbox` (`seq`) WHERE event is not null;--> statement-breakpoint
CREATE UNIQUE INDEX `runs_one_at_a_time` ON `runs` (`checkout`) WHERE state = 'running' and uses_checkout;--> statement-breakpoint
INSERT INTO `events` (`topic`, `subject_id`, `state`, `kind`, `at`, `message`, `data`)
SELECT 'task', `task_id`, `to_state`, `kind`, `at`, `reason`, json_object('from', `from_state`, 'id', `id`)
FROM `task_events` ORDER BY `id`;--> statement-breakpoint
INSERT INTO `events` (`topic`, `subject_id`, `state`, `kind`, `at`, `message`, `data`)
SELECT 'lock', `branch`, iif(`kind` = 'acquired', 'locked', 'unlocked'), `kind`, `at`, `message`,
	json_object('repo', `repo`, 'owner', `owner`)
FROM `lock_events` ORDER BY `id`;--> statement-breakpoint
UPDATE `inbox` SET `event` = json_patch(`event`, json_object('type', 'comment', 'location', `event` ->> 'place', 'place', null))
WHERE `event` IS NOT NULL;--> statement-breakpoint
UPDATE `jobs` SET `reply_target` = json_object('thread', `pr`) WHERE `pr` > 0;--> statement-breakpoint
UPDATE `jobs` SET `timer_ms` = CASE `deferrals` WHEN 1 THEN 30000 WHEN 2 THEN 300000 ELSE 1800000 END
WHERE `hold` = 'later';--> statement-breakpoint
UPDATE `jobs` SET `source` = json_object('kind', 'comment', 'thread', `pr`) WHERE `root_id` GLOB 'pr-comment-*';--> statement-breakpoint
UPDATE `jobs` SET `source` = '{"kind":"dashboard"}'
WHERE `root_id` IN (SELECT `root_id` FROM `jobs` WHERE `kind` = 'root' AND `sender` = 'dashboard')
	AND `root_id` NOT GLOB 'pr-comment-*';--> statement-breakpoint
UPDATE `jobs` SET `source` = '{"kind":"task"}'
WHERE `root_id` IN (
	SELECT `id` FROM `jobs`
	WHERE `kind` = 'root' AND `task_id` IS NOT NULL
		AND (`id` GLOB '*/integration' OR (`sender` = 'gitmoot' AND `id` GLOB 'local-*'))
);--> statement-breakpoint
DROP TABLE `lock_events`;--> statement-breakpoint
DROP TABLE `task_events`;