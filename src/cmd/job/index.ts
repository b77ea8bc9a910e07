import { defineCommandGroup } from "../define.ts";

export default defineCommandGroup("Jobs: look at them, wait for them, and step in", {
  list: async () => (await import("./show.ts")).listJobsCommand,
  show: async () => (await import("./show.ts")).showJobCommand,
  events: async () => (await import("./show.ts")).listJobEventsCommand,
  tree: async () => (await import("./show.ts")).jobTreeCommand,
  watch: async () => (await import("./watch.ts")).default,
  logs: async () => (await import("./logs.ts")).default,
  retry: async () => (await import("./control.ts")).retryJobCommand,
  cancel: async () => (await import("./control.ts")).cancelJobCommand,
  kill: async () => (await import("./control.ts")).killJobCommand,
  resume: async () => (await import("./control.ts")).resumeJobCommand,
});
