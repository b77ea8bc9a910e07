import { defineCommandGroup } from "../define.ts";

export default defineCommandGroup("Agents, their types and templates, and giving them work", {
  ask: async () => (await import("./ask.ts")).askCommand,
  review: async () => (await import("./review.ts")).default,
  implement: async () => (await import("./implement.ts")).default,
  subscribe: async () => (await import("./manage.ts")).subscribeAgentCommand,
  start: async () => (await import("./start.ts")).startAgentCommand,
  attach: async () => (await import("./attach.ts")).default,
  list: async () => (await import("./show.ts")).listAgentsCommand,
  show: async () => (await import("./show.ts")).showAgentCommand,
  repos: async () => (await import("./show.ts")).listAgentReposCommand,
  allow: async () => (await import("./manage.ts")).allowAgentCommand,
  deny: async () => (await import("./manage.ts")).denyAgentCommand,
  remove: async () => (await import("./manage.ts")).removeAgentCommand,
  doctor: async () => (await import("./start.ts")).agentDoctorCommand,
  type: async () => (await import("./type.ts")).agentTypeCommandGroup,
  gc: async () => (await import("./type.ts")).agentGcCommand,
  template: async () => (await import("./template.ts")).default,
});
