CREATE TABLE `agents` (
	`name` text COLLATE NOCASE PRIMARY KEY,
	`runtime` text NOT NULL,
	`role` text NOT NULL,
	`session` text,
	`session_repo` text COLLATE NOCASE,
	`template` text,
	`model` text,
	`effort` text,
	`policy` text NOT NULL,
	`capabilities` text NOT NULL,
	`pass_env` text NOT NULL,
	`repos` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `conversations` (
	`agent` text COLLATE NOCASE NOT NULL,
	`repo` text COLLATE NOCASE NOT NULL,
	`thread` text NOT NULL,
	`runtime` text NOT NULL,
	`ref` text NOT NULL,
	CONSTRAINT `conversations_pk` PRIMARY KEY(`agent`, `repo`, `thread`, `runtime`)
);
--> statement-breakpoint
CREATE TABLE `instances` (
	`name` text COLLATE NOCASE PRIMARY KEY,
	`type` text COLLATE NOCASE NOT NULL,
	`used_at` integer NOT NULL
);
--> statement-breakpoint
CREATE TABLE `meters` (
	`key` text PRIMARY KEY,
	`totals` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `repos` (
	`name` text COLLATE NOCASE PRIMARY KEY,
	`path` text NOT NULL,
	`enabled` integer DEFAULT true NOT NULL,
	`registered_at` integer NOT NULL
);
--> statement-breakpoint
CREATE TABLE `feeds` (
	`repo` text COLLATE NOCASE NOT NULL,
	`source` text NOT NULL,
	`registered_at` integer NOT NULL,
	`baseline` integer,
	`since` integer NOT NULL,
	`etag` text,
	`active_at` integer NOT NULL,
	CONSTRAINT `feeds_pk` PRIMARY KEY(`repo`, `source`)
);
--> statement-breakpoint
CREATE TABLE `inbox` (
	`seq` integer PRIMARY KEY,
	`key` text NOT NULL,
	`repo` text COLLATE NOCASE NOT NULL,
	`pr` integer NOT NULL,
	`comment` text
);
--> statement-breakpoint
CREATE TABLE `outbox` (
	`id` integer PRIMARY KEY AUTOINCREMENT,
	`key` text NOT NULL,
	`lane` text COLLATE NOCASE NOT NULL,
	`kind` text NOT NULL,
	`state` text NOT NULL,
	`owner` text,
	`tries` integer DEFAULT 0 NOT NULL,
	`created_at` integer NOT NULL,
	`error` text,
	`payload` text
);
--> statement-breakpoint
CREATE TABLE `throttles` (
	`name` text PRIMARY KEY,
	`set_at` integer NOT NULL,
	`until` integer NOT NULL
);
--> statement-breakpoint
CREATE TABLE `attempts` (
	`id` integer PRIMARY KEY,
	`job_id` text NOT NULL,
	`number` integer NOT NULL,
	`owner` text,
	`turn` integer DEFAULT 0 NOT NULL,
	`started_at` integer NOT NULL,
	`ended_at` integer,
	`input_tokens` integer DEFAULT 0 NOT NULL,
	`output_tokens` integer DEFAULT 0 NOT NULL,
	`cost_usd` real DEFAULT 0 NOT NULL,
	`seat` text,
	`site` text,
	`result` text
);
--> statement-breakpoint
CREATE TABLE `edges` (
	`job_id` text NOT NULL,
	`needs` text NOT NULL,
	`until` text NOT NULL,
	CONSTRAINT `edges_pk` PRIMARY KEY(`job_id`, `needs`)
);
--> statement-breakpoint
CREATE TABLE `events` (
	`id` integer PRIMARY KEY,
	`job_id` text NOT NULL,
	`state` text NOT NULL,
	`kind` text NOT NULL,
	`at` integer NOT NULL,
	`message` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `jobs` (
	`seq` integer PRIMARY KEY,
	`id` text NOT NULL,
	`root_id` text NOT NULL,
	`parent_id` text,
	`kind` text NOT NULL,
	`type` text NOT NULL,
	`depth` integer NOT NULL,
	`agent` text COLLATE NOCASE NOT NULL,
	`sender` text NOT NULL,
	`repo` text COLLATE NOCASE NOT NULL,
	`pr` integer NOT NULL,
	`branch` text,
	`sha` text,
	`fork_base` text,
	`task_id` text,
	`thread` text NOT NULL,
	`state` text NOT NULL,
	`attempt` integer NOT NULL,
	`hold` text,
	`pause` text,
	`due_at` integer,
	`outcome` text,
	`outcome_job` text,
	`owner` text,
	`deferrals` integer NOT NULL,
	`retries` integer NOT NULL,
	`created_at` integer NOT NULL,
	`started_at` integer,
	`ended_at` integer,
	`reason` text,
	`assignee` text NOT NULL,
	`options` text NOT NULL,
	`round` text,
	`delegation` text,
	`template_id` text,
	`answer` text,
	`result` text,
	`instructions` text NOT NULL,
	`template_content` text
);
--> statement-breakpoint
CREATE TABLE `locks` (
	`key` text PRIMARY KEY,
	`attempt_id` integer,
	`process` text
);
--> statement-breakpoint
CREATE TABLE `worktrees` (
	`name` text PRIMARY KEY,
	`repo` text COLLATE NOCASE NOT NULL,
	`sha` text,
	`attempt_id` integer,
	`used_at` integer NOT NULL
);
--> statement-breakpoint
CREATE TABLE `opened_checkouts` (
	`path` text PRIMARY KEY,
	`used_at` integer NOT NULL
);
--> statement-breakpoint
CREATE TABLE `run_steps` (
	`seq` integer PRIMARY KEY,
	`job_id` text NOT NULL,
	`run_id` text NOT NULL,
	`base` text,
	`head` text,
	`restored_from` text,
	`spec` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `runs` (
	`seq` integer PRIMARY KEY,
	`id` text NOT NULL,
	`definition` text NOT NULL,
	`flat` integer NOT NULL,
	`checkout` text NOT NULL,
	`repo` text NOT NULL,
	`branch` text,
	`sha` text NOT NULL,
	`state` text NOT NULL,
	`started_at` integer NOT NULL,
	`ended_at` integer,
	`resumes` text,
	`note` text,
	`worker` text NOT NULL,
	`params` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `branch_locks` (
	`repo` text COLLATE NOCASE NOT NULL,
	`branch` text NOT NULL,
	`owner` text COLLATE NOCASE NOT NULL,
	`task_id` text NOT NULL,
	`since` integer NOT NULL,
	CONSTRAINT `branch_locks_pk` PRIMARY KEY(`repo`, `branch`)
);
--> statement-breakpoint
CREATE TABLE `lock_events` (
	`id` integer PRIMARY KEY,
	`repo` text COLLATE NOCASE NOT NULL,
	`branch` text NOT NULL,
	`owner` text NOT NULL,
	`kind` text NOT NULL,
	`at` integer NOT NULL,
	`message` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `merges` (
	`repo` text COLLATE NOCASE NOT NULL,
	`pr` integer NOT NULL,
	`sha` text NOT NULL,
	`base` text NOT NULL,
	`by` text,
	`owner` text,
	`state` text NOT NULL,
	`version` integer NOT NULL,
	`since` integer NOT NULL,
	`due_at` integer NOT NULL,
	`looks` integer NOT NULL,
	`refusals` integer NOT NULL,
	`why` text,
	`needs_person` integer NOT NULL,
	`told` text,
	CONSTRAINT `merges_pk` PRIMARY KEY(`repo`, `pr`)
);
--> statement-breakpoint
CREATE TABLE `parts` (
	`job_id` text PRIMARY KEY,
	`task_id` text NOT NULL,
	`root_id` text NOT NULL,
	`start` text,
	`sha` text,
	`attempt` integer,
	`wanted` integer DEFAULT false NOT NULL
);
--> statement-breakpoint
CREATE TABLE `pull_lists` (
	`repo` text COLLATE NOCASE PRIMARY KEY,
	`etag` text
);
--> statement-breakpoint
CREATE TABLE `task_events` (
	`id` integer PRIMARY KEY,
	`task_id` text NOT NULL,
	`at` integer NOT NULL,
	`kind` text NOT NULL,
	`from_state` text,
	`to_state` text NOT NULL,
	`reason` text NOT NULL
);
--> statement-breakpoint
CREATE TABLE `tasks` (
	`seq` integer PRIMARY KEY,
	`id` text NOT NULL UNIQUE,
	`repo` text COLLATE NOCASE NOT NULL,
	`title` text NOT NULL,
	`state` text NOT NULL,
	`why` text,
	`blocker` text,
	`branch` text NOT NULL,
	`base` text,
	`owns_branch` integer DEFAULT false NOT NULL,
	`pr` integer DEFAULT 0 NOT NULL,
	`ready` integer DEFAULT false NOT NULL,
	`agent` text COLLATE NOCASE NOT NULL,
	`authors` text NOT NULL,
	`owner` text,
	`head` text,
	`shared` text,
	`publishing` text,
	`pushed` text,
	`pushed_at` integer,
	`remote` text,
	`fixes` integer DEFAULT 0 NOT NULL,
	`fixed` text,
	`worktree` text,
	`tidy` text,
	`created_at` integer NOT NULL,
	`updated_at` integer NOT NULL,
	`ended_at` integer
);
--> statement-breakpoint
CREATE UNIQUE INDEX `inbox_key` ON `inbox` (`key`);--> statement-breakpoint
CREATE INDEX `inbox_waiting` ON `inbox` (`seq`) WHERE comment is not null;--> statement-breakpoint
CREATE UNIQUE INDEX `outbox_key` ON `outbox` (`key`);--> statement-breakpoint
CREATE INDEX `outbox_pending` ON `outbox` (`lane`,`id`) WHERE state = 'pending';--> statement-breakpoint
CREATE UNIQUE INDEX `attempts_job` ON `attempts` (`job_id`,`number`);--> statement-breakpoint
CREATE INDEX `attempts_owner` ON `attempts` (`owner`) WHERE owner is not null;--> statement-breakpoint
CREATE INDEX `attempts_started` ON `attempts` (`started_at`);--> statement-breakpoint
CREATE INDEX `edges_needs` ON `edges` (`needs`);--> statement-breakpoint
CREATE INDEX `events_job` ON `events` (`job_id`);--> statement-breakpoint
CREATE UNIQUE INDEX `jobs_id` ON `jobs` (`id`);--> statement-breakpoint
CREATE INDEX `jobs_queue` ON `jobs` (`state`,`owner`,`hold`);--> statement-breakpoint
CREATE INDEX `jobs_root` ON `jobs` (`root_id`);--> statement-breakpoint
CREATE INDEX `jobs_pr` ON `jobs` (`repo`,`pr`);--> statement-breakpoint
CREATE INDEX `jobs_task` ON `jobs` (`task_id`) WHERE task_id is not null;--> statement-breakpoint
CREATE INDEX `jobs_due` ON `jobs` (`due_at`) WHERE due_at is not null;--> statement-breakpoint
CREATE UNIQUE INDEX `run_steps_job` ON `run_steps` (`job_id`);--> statement-breakpoint
CREATE INDEX `run_steps_run` ON `run_steps` (`run_id`);--> statement-breakpoint
CREATE UNIQUE INDEX `runs_id` ON `runs` (`id`);--> statement-breakpoint
CREATE INDEX `runs_checkout` ON `runs` (`checkout`);--> statement-breakpoint
CREATE UNIQUE INDEX `runs_one_at_a_time` ON `runs` (`checkout`) WHERE state = 'running';--> statement-breakpoint
CREATE INDEX `lock_events_branch` ON `lock_events` (`repo`,`branch`);--> statement-breakpoint
CREATE INDEX `parts_task` ON `parts` (`task_id`);--> statement-breakpoint
CREATE INDEX `task_events_task` ON `task_events` (`task_id`);--> statement-breakpoint
CREATE INDEX `tasks_pr` ON `tasks` (`repo`,`pr`);--> statement-breakpoint
CREATE INDEX `tasks_open` ON `tasks` (`repo`,`branch`) WHERE ended_at is null;--> statement-breakpoint
CREATE INDEX `tasks_tidy` ON `tasks` (`tidy`) WHERE tidy is not null;