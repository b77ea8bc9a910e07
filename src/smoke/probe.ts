import type { CommandRecord } from "../lab/lab.ts";

export const TIERS = ["0", "D", "R", "1", "2"] as const;
export type Tier = (typeof TIERS)[number];

export function isPaidTier(tier: Tier): boolean {
  return tier === "1" || tier === "2";
}

export const PROBE_STATUSES = ["PASS", "FAIL", "WARN", "SKIP", "INFO"] as const;
export type ProbeStatus = (typeof PROBE_STATUSES)[number];

export interface ProbeOutcome {
  verdict: ProbeStatus;
  detail: string;
  evidence?: CommandRecord[];
}

export interface ProbeContext {
  /** The run's temporary directory. At the end it is removed, and the processes of its labs are terminated. */
  dir: string;
  timeoutMs: number;
  /** Aborted on Ctrl-C and after `timeoutMs`. */
  signal: AbortSignal;
  keep: boolean;
  /** Reports the probe's current activity to the progress display. */
  reportProgress(text: string): void;
}

/** One check, which produces one result in the report. */
export interface Probe {
  name: string;
  tier: Tier;
  runtime?: string;
  profile?: string;
  /** The number of paid agent turns. */
  calls?: number;
  /** Overrides the tier's default timeout. */
  timeoutMs?: number;
  run(context: ProbeContext): Promise<ProbeOutcome> | ProbeOutcome;
}

export interface ProbeResult {
  probe_id: string;
  name: string;
  tier: Tier;
  runtime: string | null;
  profile?: string;
  verdict: ProbeStatus;
  detail: string;
  duration_ms: number;
  evidence: CommandRecord[];
}

export function getProbeId({ tier, name, runtime, profile }: Probe): string {
  return [tier, name, runtime, profile].filter(Boolean).join(".");
}
