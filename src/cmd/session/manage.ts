import { describeSession, dismissSession, findSession, killSession, listSessions } from "../../pty/client/sessions.ts";
import { defineCommand, jsonFlag } from "../define.ts";
import { formatTimeAgo, printJson, printLines, printTable } from "../output.ts";
import { sessionIdArg } from "./shared.ts";

export const listSessionsCommand = defineCommand({
  description: "List sessions, live ones first",
  examples: ["gitmoot session list", "gitmoot session list --json"],
  args: { json: jsonFlag },
  async run({ json }, home) {
    const sessions = (await listSessions(home)).map(describeSession);
    if (json) return printJson(sessions);
    printTable(
      sessions,
      [
        { header: "ID", getCell: ({ id }) => id },
        { header: "STATUS", getCell: ({ status }) => status },
        { header: "ADAPTER", getCell: ({ adapter }) => adapter },
        { header: "SLUG", getCell: ({ slug }) => slug },
        { header: "STARTED", getCell: ({ started_at }) => formatTimeAgo(Date.parse(started_at)), terminalOnly: true },
        { header: "TITLE", getCell: ({ title }) => title },
      ],
      "No sessions. Start one with: gitmoot session start -- claude",
    );
  },
});

export const killSessionCommand = defineCommand({
  description: "End a session's program, keeping its history",
  examples: ["gitmoot session kill 3fa9"],
  args: { id: sessionIdArg },
  async run({ id }, home) {
    const ended = await killSession(home, (await findSession(home, id)).id);
    printLines(`killed ${ended.id}`);
  },
});

export const dismissSessionCommand = defineCommand({
  description: "Delete an ended session and its history",
  examples: ["gitmoot session dismiss 3fa9"],
  args: { id: sessionIdArg },
  async run({ id }, home) {
    const record = await findSession(home, id);
    await dismissSession(home, record.id);
    printLines(`dismissed ${record.id}`);
  },
});
