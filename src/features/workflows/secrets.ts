// The values of a run's params that must not be shown.
import type { Run, Scalar } from "../../db/schema/runs.ts";
import { collectSecretValues, createKnownValueRedactor, REDACTED } from "../../platform/redact.ts";

/** Returns the values of the params that are marked `secret`, or that have a secret's name. */
export function listSecretParamValues({ params, secretParams }: Run): string[] {
  return [...secretParams.map((name) => String(params[name] ?? "")), ...collectSecretValues(params)];
}

/** Returns the params, with the value of each that is marked `secret` replaced. */
export function maskSecretParams({ params, secretParams }: Run): Record<string, Scalar> {
  return { ...params, ...Object.fromEntries(secretParams.map((name) => [name, REDACTED])) };
}

/** Copies JSON data. A number that is a secret becomes a string. */
export type DataRedactor = <Data>(data: Data) => Data;

/** Returns a function that redacts the values of the params that are marked `secret`, at any depth. */
export function createSecretParamRedactor({ params, secretParams }: Run): DataRedactor {
  const values = secretParams.map((name) => String(params[name] ?? "")).filter(Boolean);
  if (values.length === 0) return (data) => data;
  const redactText = createKnownValueRedactor(values);
  function redactValue(_key: string, value: unknown): unknown {
    if (typeof value !== "string" && typeof value !== "number") return value;
    if (values.includes(String(value))) return REDACTED;
    return typeof value === "string" ? redactText(value) : value;
  }
  return (data) => data && JSON.parse(JSON.stringify(data, redactValue));
}
