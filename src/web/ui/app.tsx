// The app shell, and the mapping from URL paths to pages.
import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Toast } from "./components/action.tsx";
import { Icon, type IconName, Logo } from "./components/icon.tsx";
import { NotFoundPage, Notice } from "./components/layout.tsx";
import { HomePage } from "./home/home.tsx";
import { connectionState } from "./lib/live.ts";
import { currentUrl } from "./lib/router.ts";
import { AgentsPage } from "./lists/agents.tsx";
import { JobsPage } from "./lists/jobs.tsx";
import { RunsPage } from "./lists/runs.tsx";
import { TasksPage } from "./lists/tasks.tsx";
import { RunPage } from "./run/run.tsx";
import { SessionPage, SessionsPage } from "./sessions/sessions.tsx";

interface Section {
  path: string;
  name: string;
  icon: IconName;
  List(): VNode;
  Item?(props: { id: string }): VNode;
}

const SECTIONS: Section[] = [
  { path: "", name: "Home", icon: "home", List: HomePage },
  { path: "runs", name: "Runs", icon: "graph", List: RunsPage, Item: RunPage },
  { path: "jobs", name: "Jobs", icon: "list", List: JobsPage },
  { path: "tasks", name: "Tasks", icon: "branch", List: TasksPage },
  { path: "sessions", name: "Sessions", icon: "terminal", List: SessionsPage, Item: SessionPage },
  { path: "agents", name: "Agents", icon: "agent", List: AgentsPage },
];

function renderPage(section: Section | undefined, subpath: string): VNode {
  if (section && !subpath) return <section.List />;
  if (!section?.Item) return <NotFoundPage />;
  try {
    return <section.Item key={subpath} id={decodeURIComponent(subpath)} />;
  } catch {
    return <NotFoundPage reason="the address is malformed" />;
  }
}

const THEMES = ["system", "light", "dark"];

function ThemeButton(): VNode {
  const [theme, setTheme] = useState(localStorage.getItem("theme") ?? "system");
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
    localStorage.setItem("theme", theme);
  }, [theme]);
  const label = `Theme: ${theme}`;
  const cycleTheme = (): void => setTheme(THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length] ?? "system");
  return (
    <button type="button" class="button quiet" aria-label={label} title={label} onClick={cycleTheme}>
      <Icon name="theme" />
    </button>
  );
}

export function App(): VNode {
  const { pathname, hash } = currentUrl.use();
  const connectionStatus = connectionState.use();
  const [, path, ...subpath] = pathname.split("/");
  const currentSection = SECTIONS.find((section) => section.path === path);
  const main = useRef<HTMLElement>(null);
  const previousPath = useRef(pathname);
  // Moves keyboard focus to the top of a new page, as a full page load would.
  useLayoutEffect(() => {
    if (previousPath.current !== pathname && !hash) main.current?.focus({ preventScroll: true });
    previousPath.current = pathname;
  }, [pathname]);
  return (
    <div class="app">
      <header class="sidebar">
        <button type="button" class="button skip" onClick={() => main.current?.focus()}>
          Skip to content
        </button>
        <a class="brand" href="/">
          <Logo />
          gitmoot
        </a>
        <nav aria-label="Sections">
          {SECTIONS.map((section) => (
            <a
              key={section.path}
              href={`/${section.path}`}
              aria-current={section === currentSection ? "page" : undefined}
            >
              <Icon name={section.icon} />
              {section.name}
            </a>
          ))}
        </nav>
        <div class="sidebar-foot">
          <span class="link" data-tone={connectionStatus === "live" ? "done" : "attention"} role="status">
            {{ live: "Live", lost: "Reconnecting", "signed-out": "Signed out" }[connectionStatus]}
          </span>
          <ThemeButton />
        </div>
      </header>
      <main class="page" ref={main} tabIndex={-1}>
        {connectionStatus === "lost" && (
          <div class="banner">
            <Notice tone="attention">
              The daemon does not answer. This page will catch up when it is back: <code>gitmoot daemon start</code>
            </Notice>
          </div>
        )}
        {connectionStatus === "signed-out" ? (
          <Notice tone="attention">
            This browser is signed out. To sign in, run <code>gitmoot dashboard</code>
          </Notice>
        ) : (
          renderPage(currentSection, subpath.join("/"))
        )}
      </main>
      <Toast />
    </div>
  );
}
