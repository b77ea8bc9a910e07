import { defineCommandGroup } from "../define.ts";

export default defineCommandGroup("Run programs and agents' TUIs in terminals that you can leave and come back to", {
  start: async () => (await import("./start.ts")).startSessionCommand,
  list: async () => (await import("./manage.ts")).listSessionsCommand,
  attach: async () => (await import("./start.ts")).attachSessionCommand,
  send: async () => (await import("./automation.ts")).sendToSessionCommand,
  wait: async () => (await import("./automation.ts")).waitForSessionCommand,
  tail: async () => (await import("./read.ts")).tailSessionCommand,
  kill: async () => (await import("./manage.ts")).killSessionCommand,
  resume: async () => (await import("./start.ts")).resumeSessionCommand,
  restart: async () => (await import("./start.ts")).restartSessionCommand,
  dismiss: async () => (await import("./manage.ts")).dismissSessionCommand,
  export: async () => (await import("./read.ts")).exportSessionCommand,
  run: async () => (await import("./internal.ts")).runSessionCommand,
  hook: async () => (await import("./internal.ts")).sessionHookCommand,
});
