import type { ComponentChildren, VNode } from "preact";
import { useId } from "preact/hooks";
import { formatInteger, formatSentence } from "../lib/format.ts";
import type { LoadState } from "../lib/live.ts";
import { useTitle } from "../lib/router.ts";
import { Icon, type IconName } from "./icon.tsx";
import { StateIcon } from "./state.tsx";

type Children = { children?: ComponentChildren };

interface PageHeaderProps extends Children {
  title: string;
  badge?: VNode;
  /** The line under the title. */
  metadata?: ComponentChildren;
}

/** `children` are the page's action buttons. */
export function PageHeader({ title, badge, metadata, children }: PageHeaderProps): VNode {
  useTitle(title);
  return (
    <header class="page-head">
      <div class="page-title">
        <h1 title={title}>{title}</h1>
        {badge}
      </div>
      <div class="actions">{children}</div>
      {metadata && <div class="facts">{metadata}</div>}
    </header>
  );
}

export function MetadataItem({ icon, title, children }: Children & { icon: IconName; title?: string }): VNode {
  return (
    <span class="fact" title={title}>
      <Icon name={icon} />
      <span>{children}</span>
    </span>
  );
}

interface CardProps extends Children {
  title: string;
  count?: number;
  aside?: ComponentChildren;
  class?: string;
}

export function Card({ title, count, aside, children, class: className = "" }: CardProps): VNode {
  const id = useId();
  return (
    <section class={`card ${className}`} aria-labelledby={id}>
      <div class="card-head">
        <h2 id={id}>{title}</h2>
        {count ? <span class="count">{formatInteger(count)}</span> : null}
        <div class="aside">{aside}</div>
      </div>
      {children}
    </section>
  );
}

export function EmptyState({
  icon,
  title,
  command,
  children,
}: Children & { icon: IconName; title: string; command?: string }): VNode {
  return (
    <div class="empty">
      <Icon name={icon} />
      <p class="empty-title">{title}</p>
      {children && <p>{children}</p>}
      {command && <code>{command}</code>}
    </div>
  );
}

export function Notice({ tone, children }: Children & { tone: IconName }): VNode {
  return (
    <div class="notice" data-tone={tone}>
      <Icon name={tone} />
      <div>{children}</div>
    </div>
  );
}

/** Renders `value.error`, a loading placeholder, or `children(value.data)`. */
export function Await<T>({ value, children }: { value: LoadState<T>; children(data: T): ComponentChildren }): VNode {
  if (value.error) return <Notice tone="failed">{formatSentence(value.error.message)}</Notice>;
  return <>{value.data === undefined ? <div class="loading" /> : children(value.data)}</>;
}

export function NotFoundPage({ reason }: { reason?: string }): VNode {
  return (
    <>
      <PageHeader title="Not found" />
      <div class="card">
        <EmptyState icon="skipped" title={formatSentence(reason ?? "there is no such page")}>
          <a href="/">Go to the home page</a>
        </EmptyState>
      </div>
    </>
  );
}

interface RowProps extends Children {
  /** Selects the leading icon. If it is undefined, `icon` is used. */
  state?: string;
  icon?: IconName;
  /** If true, `children` are buttons, and `details` are not truncated. */
  hasActions?: boolean;
  below?: ComponentChildren;
  href?: string;
  title: ComponentChildren;
  /** Joined with dots. Falsy items are omitted. */
  details: ComponentChildren[];
}

/** A list item. The whole row links to `href`, and `children` are right-aligned. */
export function Row({ state, icon = "waiting", hasActions, below, href, title, details, children }: RowProps): VNode {
  return (
    <li class={hasActions ? "row acts" : "row"} data-state={state}>
      {state ? <StateIcon state={state} /> : <Icon name={icon} />}
      <div class="row-text">
        {href ? (
          <a class="row-title" href={href}>
            {title}
          </a>
        ) : (
          <span class="row-title">{title}</span>
        )}
        <DotSeparatedList parts={details} />
      </div>
      <div class="row-end">{children}</div>
      {below && <div class="row-below">{below}</div>}
    </li>
  );
}

export function DotSeparatedList({ parts }: { parts: ComponentChildren[] }): VNode {
  return <span class="dotted">{parts.filter(Boolean).flatMap((part, i) => (i > 0 ? [" · ", part] : [part]))}</span>;
}

/** A card of rows. Renders nothing if `children` is empty. */
export function RowGroup({ title, children }: { title: string; children: VNode[] }): VNode | null {
  if (children.length === 0) return null;
  return (
    <Card title={title} count={children.length}>
      <ul class="rows">{children}</ul>
    </Card>
  );
}
