// An input for a directory path, with autocompletion.
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { DirectoryMatch } from "../../workflow-routes.ts";
import { Icon } from "../components/icon.tsx";
import { postJson } from "../lib/api.ts";

const COMPLETION_DEBOUNCE_MS = 80;

interface Props {
  value: string;
  onChange(path: string): void;
  /** Called when the user selects a suggestion that is a git repository. */
  onOpen(path: string): void;
}

export function PathField({ value, onChange, onOpen }: Props): VNode {
  const [isTyping, setIsTyping] = useState(false);
  const [matches, setMatches] = useState<DirectoryMatch[]>([]);
  const [activeIndex, setActiveIndex] = useState(-1);

  useEffect(() => {
    if (!isTyping) return;
    let isCurrent = true;
    const timer = setTimeout(async () => {
      const response = await postJson<{ matches: DirectoryMatch[] }>("repos/pick", { path: value }).catch(
        () => undefined,
      );
      if (isCurrent) setMatches(response?.matches ?? []);
    }, COMPLETION_DEBOUNCE_MS);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [value, isTyping]);

  function updatePath(path: string, shouldComplete: boolean): void {
    onChange(path);
    setActiveIndex(-1);
    setIsTyping(shouldComplete);
    if (!shouldComplete) setMatches([]);
  }
  function selectMatch({ path, git }: DirectoryMatch): void {
    updatePath(git ? path : `${path.replace(/\/$/, "")}/`, !git);
    if (git) onOpen(path);
  }
  function handleKeyDown(event: KeyboardEvent): void {
    const direction = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const activeMatch = matches[activeIndex];
    if (direction && matches.length > 0)
      setActiveIndex((Math.max(activeIndex, direction < 0 ? 0 : -1) + direction + matches.length) % matches.length);
    else if (event.key === "Enter" && activeMatch) selectMatch(activeMatch);
    else {
      if (event.key === "Escape" || event.key === "Enter") updatePath(value, false);
      return;
    }
    event.preventDefault();
  }

  const expanded = isTyping && matches.length > 0;
  return (
    <div class="path-field">
      <Icon name="folder" />
      <input
        id="start"
        role="combobox"
        aria-label="Repository path"
        aria-autocomplete="list"
        aria-controls="folders"
        aria-expanded={expanded}
        aria-activedescendant={expanded && activeIndex >= 0 ? `folder-${activeIndex}` : undefined}
        placeholder="Path to a git repository, such as ~/code/app"
        autocomplete="off"
        spellcheck={false}
        required
        value={value}
        onInput={(event) => updatePath(event.currentTarget.value, true)}
        onKeyDown={handleKeyDown}
        onBlur={() => updatePath(value, false)}
      />
      <div id="folders" class="offers" role="listbox" aria-label="Folders" hidden={!expanded}>
        {matches.map((match, i) => (
          <div
            key={match.path}
            id={`folder-${i}`}
            role="option"
            tabIndex={-1}
            aria-selected={i === activeIndex}
            ref={(option) => void (i === activeIndex && option?.scrollIntoView({ block: "nearest" }))}
            onMouseDown={(event) => {
              // Keeps the focus in the input.
              event.preventDefault();
              selectMatch(match);
            }}
          >
            <Icon name={match.git ? "branch" : "folder"} />
            {match.path}
          </div>
        ))}
      </div>
    </div>
  );
}
