// Selects a repo and a definition. Both are stored in the URL's query, so a reload preserves them.
import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import type { OpenedRepo, RecentRepo } from "../../workflow-routes.ts";
import { ActionButton } from "../components/action.tsx";
import { Icon } from "../components/icon.tsx";
import { Card, MetadataItem, Notice } from "../components/layout.tsx";
import { postJson } from "../lib/api.ts";
import { formatRepoName, formatSentence } from "../lib/format.ts";
import { useData } from "../lib/live.ts";
import { appendQuery, currentUrl, navigateTo } from "../lib/router.ts";
import { StartForm } from "./form.tsx";
import { PathField } from "./path-field.tsx";

const navigateToRepo = (repo: string): void => navigateTo(appendQuery("/", { repo }));

/** Reloads the repo at `path` when the window regains focus, since the user may have committed or edited files. */
function useOpenedRepo(path: string | undefined, navigation: unknown): { opened?: OpenedRepo; error?: string } {
  const [state, setState] = useState<{ path?: string; opened?: OpenedRepo; error?: string }>({});
  useLayoutEffect(() => {
    if (!path) return;
    let isCurrent = true;
    const loadRepo = (): Promise<unknown> =>
      postJson<OpenedRepo>("repos/open", { path }).then(
        (opened) => isCurrent && setState({ path, opened }),
        (error) => isCurrent && setState({ path, error: error.message }),
      );
    void loadRepo();
    addEventListener("focus", loadRepo);
    return () => {
      isCurrent = false;
      removeEventListener("focus", loadRepo);
    };
  }, [path, navigation]);
  return state.path === path ? state : {};
}

function DefinitionPicker({
  opened,
  path,
  selectedName,
}: {
  opened: OpenedRepo;
  path: string;
  selectedName: string | undefined;
}): VNode {
  const def = opened.defs.find(({ name }) => name === selectedName) ?? opened.defs[0];
  return (
    <div class="starter">
      <nav class="defs" aria-label="Definitions">
        {opened.defs.map(({ name, description, workflow }) => (
          <a
            key={name}
            href={appendQuery("/", { repo: path, def: name })}
            data-def={name}
            aria-current={name === def?.name ? "true" : undefined}
          >
            <span class="def-name">
              {name}
              {workflow && <span class="badge accent">workflow</span>}
            </span>
            <span class="muted">{description}</span>
          </a>
        ))}
      </nav>
      {def && <StartForm key={`${opened.repo} ${def.name}`} opened={opened} def={def} />}
    </div>
  );
}

export function StartCard(): VNode {
  const navigation = currentUrl.use();
  const { repo: path, def } = Object.fromEntries(navigation.searchParams);
  const [pathInput, setPathInput] = useState(path ?? "");
  const { opened, error } = useOpenedRepo(path, navigation);
  const repoList = useData<{ repos: RecentRepo[]; chooser: boolean }>("repos").data;
  useLayoutEffect(() => setPathInput(path ?? ""), [path]);
  useEffect(() => {
    if (navigation.hash === "#start") document.getElementById("start")?.focus();
  }, [navigation]);

  async function browseForRepo(): Promise<void> {
    const picked = await postJson<{ path: string | null }>("repos/pick");
    if (picked.path) navigateToRepo(picked.path);
  }
  function handleSubmit(event: Event): void {
    event.preventDefault();
    navigateToRepo(pathInput.trim());
  }
  const aside = opened && (
    <>
      <MetadataItem icon="branch">{opened.branch ?? "detached"}</MetadataItem>
      <a class="button quiet" href="/" aria-label="Close the repository">
        <Icon name="close" />
      </a>
    </>
  );
  return (
    <Card title="Start a run" aside={aside} class="start">
      <div class="opener">
        <form onSubmit={handleSubmit}>
          <PathField value={pathInput} onChange={setPathInput} onOpen={navigateToRepo} />
          {repoList?.chooser && <ActionButton run={browseForRepo}>Browse…</ActionButton>}
          <button type="submit" class={opened ? "button" : "button primary"}>
            Open
          </button>
        </form>
        {!path && repoList?.repos.length === 0 && (
          <p class="muted hint">
            Any git repository with a commit will do. Open one, pick a definition such as <code>arith</code>, and watch
            its steps run.
          </p>
        )}
        {!path && Boolean(repoList?.repos.length) && (
          <nav class="filters" aria-label="Recent repositories">
            {repoList?.repos.slice(0, 8).map((repo) => (
              <a key={repo.path} class="chip" title={repo.path} href={appendQuery("/", { repo: repo.path })}>
                <Icon name="folder" />
                {formatRepoName(repo.path)}
              </a>
            ))}
          </nav>
        )}
        {error && <Notice tone="failed">{formatSentence(error)}</Notice>}
        {opened?.warnings.map((warning) => (
          <Notice key={warning} tone="attention">
            {warning}
          </Notice>
        ))}
      </div>
      {opened && path && <DefinitionPicker opened={opened} path={path} selectedName={def} />}
    </Card>
  );
}
