import type { VNode } from "preact";

const CIRCLE_PATH = "M14.25 8a6.25 6.25 0 1 1-12.5 0 6.25 6.25 0 0 1 12.5 0Z";

/** SVG path data for a 16 by 16 view box. */
const PATHS = {
  home: "M2.5 6.8 8 2.3l5.5 4.5v6a.9.9 0 0 1-.9.9H10V9.5H6v4.2H3.4a.9.9 0 0 1-.9-.9Z",
  graph: "M2 2.5h4v3.5H2ZM2 10h4v3.5H2ZM10.5 6.25h4v3.5h-4ZM6 4.25c3 0 1.5 3.75 4.5 3.75M6 11.75C9 11.75 7.5 8 10.5 8",
  list: "M5.5 4h8M5.5 8h8M5.5 12h8M2.5 4h.01M2.5 8h.01M2.5 12h.01",
  branch:
    "M4.5 5.5v5M6.25 3.75a1.75 1.75 0 1 1-3.5 0 1.75 1.75 0 0 1 3.5 0ZM6.25 12.25a1.75 1.75 0 1 1-3.5 0 1.75 1.75 0 0 1 3.5 0ZM13.25 4.75a1.75 1.75 0 1 1-3.5 0 1.75 1.75 0 0 1 3.5 0ZM11.5 6.5c0 3-7 1-7 4",
  agent:
    "M4 5.5h8A1.5 1.5 0 0 1 13.5 7v4.5A1.5 1.5 0 0 1 12 13H4a1.5 1.5 0 0 1-1.5-1.5V7A1.5 1.5 0 0 1 4 5.5ZM8 5.5v-3M6 8.75v1M10 8.75v1",
  terminal:
    "M3 2.75h10c.7 0 1.25.55 1.25 1.25v8c0 .7-.55 1.25-1.25 1.25H3c-.7 0-1.25-.55-1.25-1.25V4c0-.7.55-1.25 1.25-1.25ZM4.75 6l2 2-2 2M8.75 10.25h2.5",
  folder: "M2 4a1 1 0 0 1 1-1h3l1.5 1.75H13a1 1 0 0 1 1 1V12a1 1 0 0 1-1 1H3a1 1 0 0 1-1-1Z",
  file: "M4 2h5l3.5 3.5V13a1 1 0 0 1-1 1H4.5a1 1 0 0 1-1-1V2.5ZM9 2v3.5h3.5",
  clock: `${CIRCLE_PATH}M8 4.75V8l2 1.5`,
  theme: `${CIRCLE_PATH}M8 1.75v12.5M8 5.5l3-3M8 9l5-5M8 12.5l6-6`,
  chevron: "m6 4 4 4-4 4",
  play: "M4.5 3v10l8.5-5Z",
  stop: "M4 4h8v8H4Z",
  restart: "M2.75 8A5.25 5.25 0 1 0 4.5 4.1L2.75 5.75M2.75 2.75v3h3",
  download: "M8 2.5V10M5 7.25l3 3 3-3M3 13.25h10",
  close: "m4 4 8 8M12 4l-8 8",
  waiting: CIRCLE_PATH,
  running: "M14.25 8A6.25 6.25 0 0 0 8 1.75",
  done: `${CIRCLE_PATH}M5.4 8.2l1.8 1.8 3.4-3.7`,
  failed: `${CIRCLE_PATH}M5.9 5.9l4.2 4.2M10.1 5.9l-4.2 4.2`,
  stalled: `${CIRCLE_PATH}M6.5 5.8v4.4M9.5 5.8v4.4`,
  attention: `${CIRCLE_PATH}M8 5v3.4M8 11h.01`,
  skipped: `${CIRCLE_PATH}M3.6 12.4l8.8-8.8`,
  cancelled: `${CIRCLE_PATH}M5.5 8h5`,
  idle: `${CIRCLE_PATH}M8.75 8a.75.75 0 1 1-1.5 0 .75.75 0 0 1 1.5 0Z`,
} as const;

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      {name === "running" && <path d={CIRCLE_PATH} opacity="0.25" />}
      <path d={PATHS[name]} />
    </svg>
  );
}

export function Logo(): VNode {
  return (
    <svg class="logo" viewBox="0 0 24 24" aria-hidden="true">
      <rect width="24" height="24" rx="6" fill="#6d4fe0" />
      <path d="M7.5 8l9 4-9 4" fill="none" stroke="#fff" stroke-width="1.5" />
      <circle cx="7.5" cy="8" r="2.3" fill="#fff" />
      <circle cx="7.5" cy="16" r="2.3" fill="#fff" />
      <circle cx="16.5" cy="12" r="2.3" fill="#fff" />
    </svg>
  );
}
