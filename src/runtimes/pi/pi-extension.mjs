// Loaded by pi for one launch. It reports pi's events to the session's hook, in the shape of Claude Code's.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";

export default function gitmoot(pi) {
  const [program, ...args] = JSON.parse(readFileSync(new URL("hook.json", import.meta.url), "utf8"));
  const reportEvent = (name, context, fields) =>
    new Promise((done) => {
      const event = { hook_event_name: name, session_id: context.sessionManager.getSessionId(), ...fields };
      const { stdin } = execFile(program, args, () => done());
      stdin.on("error", () => {}).end(JSON.stringify(event));
    });

  pi.on("session_start", async (_, context) => {
    await reportEvent("SessionStart", context);
    if (pi.getSessionName()) await reportEvent("SessionName", context, { name: pi.getSessionName() });
  });
  pi.on("session_info_changed", ({ name }, context) => reportEvent("SessionName", context, { name: name ?? "" }));
  pi.on("input", ({ text }, context) => reportEvent("UserPromptSubmit", context, { prompt: text }));
  let error;
  pi.on("agent_end", ({ messages }) => {
    const last = messages.findLast(({ role }) => role === "assistant");
    error = last?.stopReason === "error" ? last.errorMessage || "unknown" : undefined;
  });
  pi.on("agent_settled", ({ aborted }, context) =>
    reportEvent(error && !aborted ? "StopFailure" : "Stop", context, { error }),
  );
}
