// The daemon as a systemd user unit or a launchd agent.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describeError } from "../platform/errors.ts";
import { execProcess } from "../platform/exec.ts";
import type { Home } from "../platform/home.ts";
import { computeShortHash } from "../platform/ids.ts";
import { buildSelfCommand } from "../platform/self.ts";
import { getUserHome } from "../platform/user-home.ts";
import { getServiceEnvPath } from "../sandbox/environment.ts";
import { getDaemonLogPath } from "./paths.ts";
import { listServiceVariables } from "./service-environment.ts";

export interface ServiceFile {
  path: string;
  renderText(): string;
  /** Commands that load and start it, and that stop and unload it. */
  enable: string[][];
  disable: string[][];
  /** Alternative commands, of which the first that succeeds starts the installed service. */
  start: string[][];
  /** Stops it until it is started again, or until the next login. */
  stop: string[];
}

const MANAGER_TIMEOUT_MS = 60_000;

function getServiceName(home: Home): string {
  return home.base === getUserHome(process.env) ? "gitmoot" : `gitmoot-${computeShortHash(home.base, 8)}`;
}

const getDaemonArgv = (home: Home): string[] => buildSelfCommand("--home", home.base, "daemon", "run");

export function buildSystemdUnit(home: Home): ServiceFile {
  const escapeSpecifiers = (text: string): string => text.replaceAll("%", "%%");
  const quoteValue = (text: string): string => JSON.stringify(escapeSpecifiers(text));
  const unit = `${getServiceName(home)}.service`;
  const renderText = (): string => `[Unit]
Description=gitmoot daemon
StartLimitIntervalSec=0

[Service]
ExecStart=${getDaemonArgv(home)
    .map((word) => quoteValue(word).replaceAll("$", () => "$$"))
    .join(" ")}
Environment=${listServiceVariables(process.env, "systemd")
    .map(([name, value]) => quoteValue(`${name}=${value}`))
    .join(" ")}
# For GH_TOKEN and API keys, as NAME=value lines.
EnvironmentFile=-${escapeSpecifiers(getServiceEnvPath(home))}
StandardOutput=append:${escapeSpecifiers(getDaemonLogPath(home))}
Restart=on-failure
RestartSec=5
TimeoutStopSec=10
# Running agents and sessions outlive a restart, and are adopted.
KillMode=process

[Install]
WantedBy=default.target
`;
  const systemctl = ["systemctl", "--user"];
  return {
    path: join(process.env.XDG_CONFIG_HOME || join(getUserHome(process.env), ".config"), "systemd/user", unit),
    renderText,
    enable: [
      [...systemctl, "daemon-reload"],
      [...systemctl, "enable", "--now", unit],
    ],
    disable: [[...systemctl, "disable", "--now", unit]],
    start: [[...systemctl, "start", unit]],
    stop: [...systemctl, "stop", unit],
  };
}

export function buildLaunchdAgent(home: Home): ServiceFile {
  const formatPlistString = (text: string): string =>
    `<string>${text.replace(/[&<>]/g, (char) => `&#${char.charCodeAt(0)};`)}</string>`;
  const label = `${getServiceName(home)}.daemon`;
  const renderText = (): string => `<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key>${formatPlistString(label)}
  <key>ProgramArguments</key><array>${getDaemonArgv(home).map(formatPlistString).join("")}</array>
  <key>EnvironmentVariables</key><dict>${listServiceVariables(process.env, "launchd")
    .map(([name, value]) => `<key>${name}</key>${formatPlistString(value)}`)
    .join("")}</dict>
  <key>StandardOutPath</key>${formatPlistString(getDaemonLogPath(home))}
  <key>StandardErrorPath</key>${formatPlistString(getDaemonLogPath(home))}
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>AbandonProcessGroup</key><true/>
</dict>
</plist>
`;
  const path = join(getUserHome(process.env), "Library/LaunchAgents", `${label}.plist`);
  const domain = `gui/${process.getuid?.()}`;
  return {
    path,
    renderText,
    enable: [["launchctl", "bootstrap", domain, path]],
    disable: [["launchctl", "bootout", domain, path]],
    // `bootstrap` fails if the agent is loaded, and `kickstart` if it is not.
    start: [
      ["launchctl", "bootstrap", domain, path],
      ["launchctl", "kickstart", `${domain}/${label}`],
    ],
    stop: ["launchctl", "bootout", domain, path],
  };
}

export function findInstalledService(home: Home): ServiceFile | undefined {
  return [buildSystemdUnit(home), buildLaunchdAgent(home)].find(({ path }) => existsSync(path));
}

/** Runs a command of the service manager. Returns its error message, or undefined if it succeeds. */
export async function runManagerCommand(argv: string[]): Promise<string | undefined> {
  const { code, stderr } = await execProcess(argv, { timeoutMs: MANAGER_TIMEOUT_MS }).catch((error) => ({
    code: 1,
    stderr: describeError(error),
  }));
  return code === 0 ? undefined : stderr.trim() || `${argv[0]} exited with ${code}`;
}

/** Returns the service manager's error message, or undefined if it has started `service`. */
export async function startService(service: ServiceFile): Promise<string | undefined> {
  let errorMessage: string | undefined;
  for (const argv of service.start) {
    errorMessage = await runManagerCommand(argv);
    if (!errorMessage) break;
  }
  return errorMessage;
}
