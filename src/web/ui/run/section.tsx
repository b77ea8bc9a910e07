// The section components of a node's detail panel.
import type { ComponentChildren, Ref, VNode } from "preact";
import { useState } from "preact/hooks";
import { Icon } from "../components/icon.tsx";

interface Props {
  title: string;
  aside?: ComponentChildren;
  children: ComponentChildren;
}

export function PanelSection({ title, aside, children }: Props): VNode {
  return (
    <div class="part" data-part={title}>
      <div class="part-head">
        <h3>{title}</h3>
        <div class="aside">{aside}</div>
      </div>
      {children}
    </div>
  );
}

/** Renders `children`, which may be large, only while it is expanded. */
export function CollapsibleSection({ title, children }: Props): VNode {
  const [open, setOpen] = useState(false);
  return (
    <details class="fold" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <Icon name="chevron" />
        {title}
      </summary>
      {open && children}
    </details>
  );
}

interface ScrollAreaProps {
  label: string;
  class: string;
  containerRef?: Ref<HTMLDivElement>;
  onScroll?(): void;
  children: ComponentChildren;
}

/** A container with a maximum height. It is focusable, so that the keyboard can scroll it. */
export function ScrollArea({ label, class: className, containerRef, onScroll, children }: ScrollAreaProps): VNode {
  return (
    // biome-ignore lint/a11y/useSemanticElements: it groups text, not fields
    <div
      class={`scroller ${className}`}
      role="group"
      aria-label={label}
      // biome-ignore lint/a11y/noNoninteractiveTabindex: a scrollable container must be reachable by keyboard
      tabIndex={0}
      ref={containerRef}
      onScroll={onScroll}
    >
      {children}
    </div>
  );
}

export function TextBlock({ text, label }: { text: string; label: string }): VNode {
  return (
    <ScrollArea class="prose" label={label}>
      {text}
    </ScrollArea>
  );
}
