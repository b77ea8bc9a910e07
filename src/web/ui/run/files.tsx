// A step's artifacts and commits.
import type { VNode } from "preact";
import type { StepCommits } from "../../../app/views/runs.ts";
import { getArtifactRoute, getCommitsRoute } from "../../paths.ts";
import type { ArtifactPreview } from "../../views/artifact.ts";
import { ActionButton } from "../components/action.tsx";
import { Icon } from "../components/icon.tsx";
import { Await } from "../components/layout.tsx";
import { downloadFile } from "../lib/api.ts";
import { formatByteSize, formatInteger } from "../lib/format.ts";
import { useData } from "../lib/live.ts";
import { PanelSection, ScrollArea, TextBlock } from "./section.tsx";

const MAX_DIFF_LINES = 5000;

type StepProps = { run: string; step: string };

export function ArtifactView({ run, step, name, size }: StepProps & { name: string; size: number }): VNode {
  const path = getArtifactRoute(run, step, name);
  const { data } = useData<ArtifactPreview>(`${path}/preview`);
  return (
    <div class="file">
      <div class="file-head">
        <Icon name="file" />
        <code>{name}</code>
        <span class="muted">{`${formatByteSize(size)}${data?.truncated ? ", of which this is the start" : ""}`}</span>
        <ActionButton icon="download" kind="quiet" run={() => downloadFile(path, name)}>
          Download
        </ActionButton>
      </div>
      {data?.text && (
        <ScrollArea class="code" label={name}>
          {data.text}
        </ScrollArea>
      )}
    </div>
  );
}

const LINE_KINDS: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };

/** Git prefixes every content line, so a line that starts with `diff --git` is always a file header. */
function Diff({ text }: { text: string }): VNode {
  return (
    <>
      {text.split(/^(?=diff --git )/m).map((file) => {
        const lines = file.replace(/\n$/, "").split("\n");
        const firstHunkIndex = lines.findIndex((line) => line.startsWith("@@"));
        const body = lines.slice(firstHunkIndex < 0 ? 1 : firstHunkIndex);
        const name = /^diff --git .* "?b\/(.*?)"?$/.exec(lines[0] ?? "")?.[1] ?? "";
        const countLinesWithPrefix = (prefix: string): number => body.filter((line) => line.startsWith(prefix)).length;
        return (
          <div class="file" key={name}>
            <div class="file-head">
              <Icon name="file" />
              <code>{name}</code>
              <span class="state-word" data-tone="done">
                +{countLinesWithPrefix("+")}
              </span>
              <span class="state-word" data-tone="failed">
                −{countLinesWithPrefix("-")}
              </span>
            </div>
            <ScrollArea class="code diff" label={`Changes to ${name}`}>
              {body.map((line, i) => (
                <div key={i} class={LINE_KINDS[line.charAt(0)]}>
                  {line}
                </div>
              ))}
            </ScrollArea>
          </div>
        );
      })}
    </>
  );
}

function CommitsView({ commits, diff, truncated, description }: StepCommits): VNode {
  const lines = diff.split("\n");
  const isTruncated = truncated || lines.length > MAX_DIFF_LINES;
  return (
    <>
      {description && (
        <PanelSection title="Description">
          <TextBlock text={description} label="Description" />
        </PanelSection>
      )}
      <PanelSection title="Commits">
        <ul class="commits">
          {commits.map(({ sha, subject }) => (
            <li key={sha}>
              <code title={sha}>{sha.slice(0, 7)}</code> {subject}
            </li>
          ))}
        </ul>
        {diff && <Diff text={lines.slice(0, MAX_DIFF_LINES).join("\n")} />}
        {isTruncated && (
          <p class="muted">
            The diff is cut after {formatInteger(Math.min(lines.length, MAX_DIFF_LINES))} lines. The commits hold all of
            it.
          </p>
        )}
      </PanelSection>
    </>
  );
}

export function Commits({ run, step }: StepProps): VNode {
  return <Await value={useData<StepCommits>(getCommitsRoute(run, step))}>{(data) => <CommitsView {...data} />}</Await>;
}
