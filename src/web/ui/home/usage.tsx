import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { DayUsage } from "../../views/totals.ts";
import { Card } from "../components/layout.tsx";
import { formatCompactNumber, formatDollars, formatInteger, formatMonthAndDay } from "../lib/format.ts";

const METRICS = {
  Tokens: { getValue: (day: DayUsage) => day.input_tokens + day.output_tokens, formatValue: formatCompactNumber },
  Cost: { getValue: (day: DayUsage) => day.cost_usd, formatValue: formatDollars },
  Attempts: { getValue: (day: DayUsage) => day.attempts, formatValue: formatInteger },
};

const formatDay = ({ day }: DayUsage): string => formatMonthAndDay(new Date(`${day}T12:00`));

export function UsageCard({ days }: { days: DayUsage[] }): VNode {
  const [selectedMetric, setSelectedMetric] = useState<keyof typeof METRICS>(() => {
    // Shell agents use no tokens, and an empty chart would look broken.
    const hasUsage = (name: keyof typeof METRICS): boolean => days.some(METRICS[name].getValue);
    return !hasUsage("Tokens") && hasUsage("Attempts") ? "Attempts" : "Tokens";
  });
  const [hoveredDay, setHoveredDay] = useState<DayUsage>();
  const { getValue, formatValue } = METRICS[selectedMetric];
  const maxValue = Math.max(...days.map(getValue));
  const summedDays = hoveredDay ? [hoveredDay] : days;
  const dayLabels = days
    .filter((day) => getValue(day) > 0)
    .map((day) => `${formatDay(day)}: ${formatValue(getValue(day))}`);
  return (
    <Card title="Usage" aside={hoveredDay ? formatDay(hoveredDay) : `Last ${days.length} days`}>
      <div class="measures">
        {Object.entries(METRICS).map(([name, metric]) => (
          <button
            key={name}
            type="button"
            aria-pressed={name === selectedMetric}
            onClick={() => setSelectedMetric(name as typeof selectedMetric)}
          >
            <span>{name}</span>
            <strong>{metric.formatValue(summedDays.reduce((sum, day) => sum + metric.getValue(day), 0))}</strong>
          </button>
        ))}
      </div>
      <div
        class="bars"
        role="img"
        aria-label={`${selectedMetric} by day. ${dayLabels.join(", ") || "None"}`}
        onPointerLeave={() => setHoveredDay(undefined)}
      >
        {days.map((day) => (
          <div key={day.day} onPointerEnter={() => setHoveredDay(day)}>
            <div
              class={getValue(day) > 0 ? "bar" : "bar none"}
              style={{ height: `${maxValue ? (100 * getValue(day)) / maxValue : 0}%` }}
            />
          </div>
        ))}
      </div>
      <div class="axis" aria-hidden="true">
        <span>{days[0] && formatDay(days[0])}</span>
        <span>Today</span>
      </div>
    </Card>
  );
}
