import { openAgentSession } from "../../app/agent-sessions.ts";
import { parseIntegerFlag } from "../args.ts";
import { defineCommand } from "../define.ts";
import { agentNameArg, repoFilterFlag } from "../flags.ts";
import { attachOrPrintId, detachFlag, getAttachSize } from "../session/start.ts";

export default defineCommand({
  description: "Step into an agent's conversation in a session. Its jobs wait until that session ends",
  examples: ["gitmoot agent attach planner", "gitmoot agent attach reviewer --pr 12"],
  args: {
    agent: agentNameArg,
    repo: repoFilterFlag,
    pr: { type: "string", valueHint: "N", description: "For an agent with a conversation per pull request, which one" },
    detach: detachFlag,
  },
  async run({ agent, repo, pr, detach }, home) {
    const conversationSelector = { repo, pr: pr === undefined ? undefined : parseIntegerFlag("pr", pr, 1) };
    const { id } = await openAgentSession(home, agent, conversationSelector, getAttachSize(detach));
    return attachOrPrintId(home, id, detach);
  },
});
