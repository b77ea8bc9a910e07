// The daemon under fake service managers, which run the command of the installed file with only that file's environment.
import { describe, expect, test } from "bun:test";
import { listLabPids } from "../../src/lab/processes.ts";
import { enqueueAsk, isRunning } from "../support/jobs.ts";
import { buildResultScript, createTestLab } from "../support/lab.ts";

const FAKE_MANAGER = String.raw`#!/usr/bin/env python3
import glob, os, plistlib, re, shlex, signal, subprocess, sys, time
home, words = os.environ["HOME"], sys.argv[1:]
state = home + "/manager.pid"
print(*words, file=open(home + "/manager.log", "a"))
if os.path.exists(home + "/no-bus"): sys.exit("Failed to connect to bus")

def is_running():
    try: return open("/proc/%s/stat" % open(state).read()).read().split()[2] != "Z"
    except OSError: return False

def read_service():
    if sys.argv[0].endswith("launchctl"):
        plist = plistlib.load(open(glob.glob(home + "/Library/LaunchAgents/*")[0], "rb"))
        return plist["ProgramArguments"], plist["EnvironmentVariables"], plist["StandardOutPath"]
    unit = dict(re.findall(r"(?m)^(\w+)=(.*)", open(glob.glob(home + "/.config/systemd/user/*")[0]).read()))
    lines = shlex.split(unit["Environment"])
    if os.path.exists(unit["EnvironmentFile"][1:]): lines += open(unit["EnvironmentFile"][1:]).read().splitlines()
    return shlex.split(unit["ExecStart"]), dict(line.split("=", 1) for line in lines), unit["StandardOutput"][7:]

if "bootstrap" in words and os.path.exists(state): sys.exit("Bootstrap failed: 5: Input/output error")
if {"kickstart", "bootout"} & set(words) and not os.path.exists(state): sys.exit("Could not find service")
if {"start", "enable", "bootstrap", "kickstart"} & set(words) and not is_running():
    argv, env, log = read_service()
    output = open(log, "a")
    child = subprocess.Popen(argv, env={"HOME": home, **env}, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True)
    open(state, "w").write(str(child.pid))
if {"stop", "disable", "bootout"} & set(words) and os.path.exists(state):
    if is_running(): os.kill(int(open(state).read()), signal.SIGTERM)
    while is_running(): time.sleep(0.01)
    os.remove(state)
`;

const getStatus = (lab) => lab.runGitmootJson("daemon", "status");
const getServicePid = (lab) => Number(lab.readFile("home/manager.pid"));

describe.each(["systemd", "launchd"])("%s", (manager) => {
  async function createServiceLab(env = {}) {
    const lab = await createTestLab({ env });
    for (const name of ["systemctl", "launchctl"]) lab.writeFile(`bin/${name}`, FAKE_MANAGER);
    await lab.createRepo();
    return lab;
  }

  async function installService(lab) {
    const result = await lab.tryGitmoot("daemon", "install", "--manager", manager);
    await lab.waitUntil("the service", async () => (await getStatus(lab)).running);
    return result;
  }

  test("jobs get the shell's settings and service.env, and the service file has no secret", async () => {
    const settings = {
      CLAUDE_CONFIG_DIR: "/made-up/claude",
      CODEX_HOME: "/made-up/codex",
      ANTHROPIC_BASE_URL: "http://model.invalid",
      all_proxy: "http://proxy.invalid:3128",
      NO_PROXY: "127.0.0.1,localhost",
      SSL_CERT_FILE: "/made-up/ca.pem",
      SSH_AUTH_SOCK: "/made-up/agent.sock",
      SOME_TOOLCHAIN: "/usr/lib",
    };
    const secrets = { ANTHROPIC_API_KEY: "made-up-key", FTP_PROXY: "http://me:made-up-password@proxy.invalid" };
    await using lab = await createServiceLab({ ...settings, ...secrets, UNRELATED: "made-up-value" });
    await lab.subscribeAgent("a", `env >${lab.resolvePath("job-env")}; ${buildResultScript("done")}`);
    lab.writeFile(`${lab.home.dir}/service.env`, `GH_TOKEN=${lab.env.GH_TOKEN}\nOPENAI_API_KEY=from-the-file\n`);
    const { stdout, stderr } = await installService(lab);
    expect(await lab.waitForJob(await enqueueAsk(lab, "a"))).toBe("succeeded");
    const jobEnv = Object.fromEntries(
      lab
        .readFile("job-env")
        .split("\n")
        .map((line) => line.split("=")),
    );
    expect(jobEnv).toMatchObject({ ...settings, OPENAI_API_KEY: "from-the-file" });
    expect(jobEnv).not.toHaveProperty("GITMOOT_SERVICE");
    expect(lab.readFile(/wrote (.*)/.exec(stdout)[1])).not.toMatch(/made-up-(key|password|value)/);
    expect(/\((.*)\): .*service\.env/.exec(stderr)[1].split(", ").sort()).toEqual(Object.keys(secrets));
  });

  test("restart, stop and start go through the manager, with their flags", async () => {
    await using lab = await createServiceLab();
    await installService(lab);
    const firstPid = getServicePid(lab);
    await lab.startDaemon("--workers", "7");
    const restarted = await lab.runGitmootJson("daemon", "restart");
    expect([isRunning(firstPid), restarted.pid, restarted.workers]).toEqual([false, getServicePid(lab), 7]);

    await lab.runGitmoot("daemon", "stop");
    expect(lab.readFile("home/manager.log")).toMatch(/(stop|bootout) .*\n$/);
    expect(isRunning(restarted.pid)).toBe(false);

    // Only a flag that the daemon has before it binds can avoid the configured port.
    lab.updateConfig({ daemon: { port: Number(new URL(lab.github.url).port) } });
    expect(await lab.tryGitmoot("daemon", "start")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/did not start[\s\S]*port/),
    });
    expect(await lab.startDaemon("--port", "0")).toBe(getServicePid(lab));
  });

  test("without a reachable manager, the daemon runs directly and says so", async () => {
    await using lab = await createServiceLab();
    await installService(lab);
    lab.writeFile("home/no-bus", "");
    const { code, stderr } = await lab.tryGitmoot("daemon", "restart");
    expect([code, stderr]).toEqual([0, expect.stringMatching(/Failed to connect to bus.*outside its service manager/)]);
    expect([isRunning(getServicePid(lab)), (await getStatus(lab)).running]).toEqual([false, true]);
  });
});

test("after concurrent starts, one daemon exists, and a stop leaves none", async () => {
  await using lab = await createTestLab();
  for (let round = 0; round < 3; round++) {
    const pids = await Promise.all(Array.from({ length: 4 }, () => lab.startDaemon()));
    expect([...new Set(pids)]).toEqual(await listLabPids(lab.dir));
    await lab.runGitmoot("daemon", "stop");
    expect(await listLabPids(lab.dir)).toEqual([]);
  }
  expect(lab.readDaemonLog()).not.toContain("already running");
});
