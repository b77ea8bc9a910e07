import type { VNode } from "preact";
import type { Result } from "../../../db/shapes.ts";
import { stringifyValue } from "../lib/format.ts";
import { PanelSection, TextBlock } from "./section.tsx";

const LIST_TITLES = {
  findings: "Findings",
  changes_made: "Changes made",
  tests_run: "Tests run",
  needs: "Needs",
} as const;

/** A finding is a string, or an object with fields that the agent chose. */
function formatListItem(item: unknown): string {
  if (typeof item !== "object" || item === null) return String(item);
  return Object.values(item).map(stringifyValue).join(" · ");
}

export function ResultView({ result, label }: { result: Result; label: string }): VNode {
  const { decision, summary, outputs = {}, artifact_body: body } = result;
  return (
    <>
      <PanelSection title="Result" aside={<span class="badge">{decision.replaceAll("_", " ")}</span>}>
        {summary && <p class="summary">{summary}</p>}
        {Object.keys(outputs).length > 0 && (
          <dl class="outputs">
            {Object.entries(outputs).map(([name, value]) => (
              <div key={name}>
                <dt>{name}</dt>
                <dd>{stringifyValue(value)}</dd>
              </div>
            ))}
          </dl>
        )}
        {body && <TextBlock text={body} label={`Document of ${label}`} />}
      </PanelSection>
      {Object.entries(LIST_TITLES).map(([field, title]) => {
        const items: unknown[] = result[field as keyof typeof LIST_TITLES] ?? [];
        return (
          items.length > 0 && (
            <PanelSection key={field} title={title}>
              <ul class="bullets">
                {items.map((item, i) => (
                  <li key={i}>{formatListItem(item)}</li>
                ))}
              </ul>
            </PanelSection>
          )
        );
      })}
    </>
  );
}
