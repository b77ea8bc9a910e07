// Redacts secrets from an export.
import { createSecretScanner, isSecretField, REDACTED } from "../platform/redact.ts";
import { DECISIONS } from "../platform/vocabulary.ts";

/** The fields by which the page links its parts or chooses what to draw. They hold no free text. */
const STRUCTURAL_FIELD_PATTERN = /^(?:id|\w+_id|\w+_at|at|state|outcome|kind|needs|after|sha|commit|resumes|cursor)$/;
/** The fields whose keys a workflow or an agent chose. */
const FREE_FORM_FIELDS = ["params", "outputs", "result", "delegation"];

/** Returns a function that copies an API response, with `knownValues` and whatever looks like a secret redacted. */
export function createResponseRedactor(knownValues: readonly string[]): (response: unknown) => unknown {
  const { redactSecrets } = createSecretScanner(knownValues);

  function redactFreeForm(value: unknown, name = ""): unknown {
    if (name === "decision" && DECISIONS.some((decision) => decision === value)) return value;
    if (isSecretField(name, value)) return REDACTED;
    if (typeof value === "string") return redactSecrets(value);
    if (typeof value === "number") return knownValues.includes(String(value)) ? REDACTED : value;
    return mapChildren(value, redactFreeForm);
  }

  function redactField(value: unknown, name = ""): unknown {
    if (FREE_FORM_FIELDS.includes(name)) return redactFreeForm(value);
    if (STRUCTURAL_FIELD_PATTERN.test(name)) return value;
    if (typeof value === "string") return redactSecrets(value);
    return mapChildren(value, redactField);
  }

  return (response) => redactField(response);
}

function mapChildren(value: unknown, transform: (child: unknown, name?: string) => unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((child) => transform(child));
  return Object.fromEntries(Object.entries(value).map(([name, child]) => [name, transform(child, name)]));
}
