import { once } from "node:events";
import { WebSocket } from "ws";
import { hasAll, hasNone } from "../matchers.ts";
import { defineScenario, type ScenarioContext } from "../scenario.ts";

interface SessionListEntry {
  id: string;
  status: string;
  conversation: string | null;
  pid: number | null;
}

/** Matches the spinner text that each agent CLI shows during a turn. */
const SPINNER_FRAME = /Working\b|esc to interrupt|· Tip: /;
const RENAME_COMMANDS: Record<string, string> = { claude: "/rename", kimi: "/title", pi: "/name" };

async function checkAgentSession({
  lab,
  runtime,
  beginAction,
  assertMatches,
  waitUntil,
  createUniqueValue,
}: ScenarioContext): Promise<void> {
  const [first, second, third] = [createUniqueValue("first"), createUniqueValue("second"), createUniqueValue("third")];
  const [firstAnswer, secondAnswer, thirdAnswer] = [
    createUniqueValue("answer"),
    createUniqueValue("answer"),
    createUniqueValue("answer"),
  ];
  const longAnswer = [firstAnswer, ...Array.from({ length: 60 }, (_, line) => `filler ${line}`)].join("\n\n");
  await lab.gateway.addRules(
    { when: first, steps: [{ say: longAnswer, hold: first }] },
    { when: second, steps: [{ say: secondAnswer }] },
    { when: third, steps: [{ say: thirdAnswer }] },
  );

  beginAction("the agent starts in a folder that it has never trusted");
  const id = await lab.runGitmoot("session", "start", "-d", "--", runtime);
  const runSessionCommand = (verb: string, ...args: string[]): Promise<string> =>
    lab.runGitmoot("session", verb, id, ...args);
  const findSession = async (): Promise<SessionListEntry | undefined> =>
    (await lab.runGitmootJson<SessionListEntry[]>("session", "list")).find((entry) => entry.id === id);
  await waitUntil("without consent the trust prompt is left alone", findSession, {
    adapter: runtime,
    status: "needs_input",
  });
  assertMatches("text is not typed into it", await lab.tryGitmoot("session", "send", id, first, "--enter"), {
    code: 1,
    stderr: /trust this folder/,
  });

  beginAction("it is restarted with --trust and asked a question");
  await runSessionCommand("restart", "-d", "--trust");
  await runSessionCommand("send", `Explain   ${first}`, "--enter");
  await waitUntil("the model is asked", () => lab.gateway.listRequests(first), hasAll({ state: "held" }));
  assertMatches("the session is working", await findSession(), { status: "working" });
  await lab.gateway.release(first);
  await runSessionCommand("wait");
  const title = { title: `Explain ${first}`, slug: `explain-${first}` };
  const { conversation } =
    assertMatches("the first message is the title", await findSession(), {
      ...title,
      status: "idle",
      conversation: /\w/,
    }) ?? {};

  beginAction("a second question follows");
  await runSessionCommand("send", `Now ${second}`, "--enter", "--wait");
  const text = await lab.runGitmoot("session", "tail", title.slug, "--all");
  assertMatches(
    "both answers can be read, though the first has left the screen",
    text,
    hasAll(firstAnswer, secondAnswer),
  );
  assertMatches("the scrollback has no spinner frames", text, hasNone(SPINNER_FRAME));
  assertMatches("the title stays", await findSession(), title);

  beginAction("the session is killed and resumed");
  await runSessionCommand("kill");
  assertMatches("it has ended and can be resumed", await findSession(), {
    alive: false,
    resumable: true,
    resume_command: hasAll(conversation),
  });
  assertMatches("its text can still be read", await runSessionCommand("tail"), hasAll(secondAnswer));
  await runSessionCommand("resume", "-d");
  await runSessionCommand("send", `Then ${third}`, "--enter", "--wait");
  assertMatches("it is the same conversation with the same title", await findSession(), {
    ...title,
    conversation,
    alive: true,
  });
  assertMatches(
    "the model gets the earlier turns",
    await lab.gateway.listRequests(third),
    hasAll({ text: hasAll(first, secondAnswer) }),
  );
  assertMatches("the new answer is shown", await runSessionCommand("tail"), hasAll(thirdAnswer));

  const rename = RENAME_COMMANDS[runtime];
  if (rename) {
    beginAction(`the conversation is named with ${rename}`);
    const name = createUniqueValue("name");
    await runSessionCommand("send", `${rename} ${name}`, "--enter");
    await waitUntil("the name becomes the title", findSession, { title: name, slug: name });
  }
  await runSessionCommand("kill");
  await runSessionCommand("dismiss");
  assertMatches("a dismissed session is gone", await findSession(), undefined);
}

async function checkShellSession({
  lab,
  beginAction,
  assertMatches,
  waitUntil,
  createUniqueValue,
}: ScenarioContext): Promise<void> {
  const value = createUniqueValue("typed");
  const id = await lab.runGitmoot("session", "start", "-d", "--", "sh");
  const runSessionCommand = (verb: string, ...args: string[]): Promise<string> =>
    lab.runGitmoot("session", verb, id, ...args);

  beginAction("a command is typed into a shell through the daemon's WebSocket");
  await lab.startDaemon();
  const { url } = await lab.runGitmootJson<{ url: string }>("daemon", "status");
  const headers = { authorization: `Bearer ${await lab.runGitmoot("daemon", "token")}` };
  const socket = new WebSocket(`${url.replace(/^http/, "ws")}/api/v1/sessions/${id}/ws`, { headers });
  let output = "";
  socket.on("message", (data, binary) => {
    if (binary) output += data.toString();
  });
  await once(socket, "open");
  socket.send(JSON.stringify({ type: "input", data: `echo ${value}-$((6 * 7))\r` }));
  await waitUntil("its output comes back on the socket", () => output, hasAll(`${value}-42`));

  beginAction("the daemon stops");
  await lab.runGitmoot("daemon", "stop");
  await runSessionCommand("send", `echo ${value}-$((6 * 8))`, "--enter");
  await waitUntil("the shell lives on", () => runSessionCommand("tail"), hasAll(`${value}-48`));

  beginAction("the shell is restarted");
  const [before] = await lab.runGitmootJson<SessionListEntry[]>("session", "list");
  await runSessionCommand("restart", "-d");
  assertMatches("a new process has the same id", await lab.runGitmootJson("session", "list"), [
    { id, alive: true, pid: (pid: number) => pid !== before?.pid },
  ]);
  assertMatches("the history is kept", await runSessionCommand("tail"), hasAll(`${value}-42`));
  await runSessionCommand("kill");
}

export default defineScenario({
  proves:
    "An agent's TUI in a session: trust prompt, turns, title, scrollback, kill and resume; a shell over WebSocket",
  usesAgentCli: true,
  runtimes: ["claude", "codex", "kimi", "pi"],
  async run(context) {
    const { lab, isRealCli } = context;
    // pi shows its trust prompt only if the repo contains pi settings.
    await lab.createRepo("acme/app", { files: { "README.md": "# app\n", ".pi/settings.json": "{}\n" } });
    if (!isRealCli) lab.installProgram("claude", [...lab.command, "stub-tui", "--"]);
    await checkAgentSession(context);
    if (!isRealCli) await checkShellSession(context);
  },
});
