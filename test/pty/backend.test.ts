import { describe, expect, test } from "bun:test";
import { spawnPty } from "../../src/platform/pty.ts";
import { pollUntil } from "../../src/platform/wait.ts";

// The addon's API is private, so this is its contract.
describe.each(["node-pty", "Bun.Terminal"] as const)("%s", (backend) => {
  function runScript(script: string) {
    const chunks: Uint8Array[] = [];
    const options = { cwd: "/", env: { PATH: process.env.PATH }, cols: 80, rows: 24 };
    const pty = spawnPty(["sh", "-c", script], { ...options, onData: (b) => chunks.push(Buffer.from(b)) }, backend);
    const getOutput = () => Buffer.concat(chunks).toString();
    return { pty, getOutput, waitForText: (text: string) => pollUntil(() => getOutput().includes(text)) };
  }

  test("delivers all output of programs that print and exit at once", async () => {
    const runs = Array.from({ length: 20 }, () => runScript("head -c 65536 /dev/zero; exit 3"));
    for (const { pty, getOutput } of runs) {
      expect(await pty.exited).toBe(3);
      expect(getOutput().length).toBe(65536);
      if (process.platform === "linux") expect(pty.backend).toBe(backend);
    }
  });

  test("resizes, and reports Ctrl-C as signal 2", async () => {
    const { pty, waitForText } = runScript("stty size; read x; stty size; exec cat");
    await waitForText("24 80");
    pty.resize(100, 30);
    pty.write("\r");
    await waitForText("30 100");
    pty.write("\x03");
    expect(await pty.exited).toBe(130);
  });

  test("accepts a 1 MiB write", async () => {
    const { pty, waitForText, getOutput } = runScript("stty raw -echo; echo go; head -c 1048576 | wc -c");
    await waitForText("go");
    pty.write("x".repeat(1 << 20));
    await pty.exited;
    expect(getOutput()).toContain("1048576");
  });

  test("reports unread input as a backlog until the program reads it", async () => {
    const { pty, waitForText } = runScript(
      "stty raw -echo; echo go; kill -STOP $$; head -c 1048577 >/dev/null; exec cat",
    );
    await waitForText("go");
    pty.write("x");
    await pollUntil(() => pty.getBacklogBytes() === 0);
    pty.write("x".repeat(1 << 20));
    await new Promise(setImmediate);
    const unreadBytes = pty.getBacklogBytes();
    await pollUntil(() => process.kill(pty.pid, "SIGCONT") && pty.getBacklogBytes() === 0);
    process.kill(-pty.pid, "SIGKILL");
    await pty.exited;
    expect(unreadBytes).toBeGreaterThan(1 << 19);
  });

  test("exits although a background child keeps the terminal open", async () => {
    const { pty, getOutput } = runScript("trap '' HUP; sleep 600 & echo $!");
    expect(await pty.exited).toBe(0);
    expect(process.kill(Number(getOutput()), "SIGKILL")).toBe(true);
  });
});

// Only for the addon: Bun.Terminal has a read loop of its own.
test("continuous output with a slow consumer does not starve the event loop", async () => {
  const reads = { total: 0, thisIteration: 0, maxPerIteration: 0 };
  const iterationTimer = setInterval(() => {
    reads.thisIteration = 0;
  }, 1);
  const onData = () => {
    // Slower than the program, so that more output is always waiting.
    Bun.sleepSync(5);
    reads.maxPerIteration = Math.max(reads.maxPerIteration, ++reads.thisIteration);
    if (++reads.total === 100) process.kill(pty.pid, "SIGKILL");
  };
  const pty = spawnPty(["yes"], { cwd: "/", env: { PATH: process.env.PATH }, cols: 80, rows: 24, onData });
  await pty.exited;
  clearInterval(iterationTimer);
  expect(reads.total).toBeGreaterThanOrEqual(100);
  expect(reads.maxPerIteration).toBeLessThan(5);
});
