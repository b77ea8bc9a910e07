import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { GraphNode } from "../../views/graph.ts";
import { Card } from "../components/layout.tsx";
import { getStateLabel, getStateTone, StateIcon } from "../components/state.tsx";
import { ElapsedTime } from "../components/time.tsx";
import { computeLayout, NODE_SIZE } from "./layout.ts";

export const getPanelId = (node: Pick<GraphNode, "id">): string => `task-${node.id}`;

export function ConditionBadge({ gates }: { gates: string[] }): VNode | null {
  if (gates.length === 0) return null;
  return (
    <span class="gate" title={`Runs only if a condition on ${gates.join(" and ")} holds`}>
      when
    </span>
  );
}

function StateCounts({ nodes }: { nodes: GraphNode[] }): VNode {
  const byState = [...Map.groupBy(nodes, ({ state }) => state)].sort(([a], [b]) => b.localeCompare(a));
  return (
    <ul class="tally">
      {byState.map(([state, members]) => (
        <li key={state}>
          <StateIcon state={state} />
          {members.length} <span class="tally-word">{getStateLabel(state).toLowerCase()}</span>
        </li>
      ))}
    </ul>
  );
}

export function GraphCard({ nodes, selected }: { nodes: GraphNode[]; selected: GraphNode | undefined }): VNode {
  const shape = JSON.stringify(nodes.map(({ id, after }) => [id, after]));
  const { width, height, corners, arrows } = useMemo(() => computeLayout(JSON.parse(shape)), [shape]);
  const region = useRef<HTMLElement>(null);
  // On mount only, scrolls to the selected node, or else to the first running, stalled, failed or blocked one.
  useLayoutEffect(() => {
    const initialNode =
      selected ?? nodes.find(({ state }) => ["running", "stalled", "failed", "blocked"].includes(state));
    const { x = 0, y = 0 } = corners[initialNode ? nodes.indexOf(initialNode) : 0] ?? {};
    const { clientWidth = 0, clientHeight = 0 } = region.current ?? {};
    region.current?.scrollTo(x - (clientWidth - NODE_SIZE.width) / 2, y - (clientHeight - NODE_SIZE.height) / 2);
  }, []);
  return (
    <Card title="Job graph" aside={<StateCounts nodes={nodes} />}>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard */}
      <section ref={region} class="graph" aria-label="Job dependency graph" tabIndex={0}>
        <div class="graph-canvas" style={{ width: `${width}px`, height: `${height}px` }}>
          <svg class="arrows" width={width} height={height} aria-hidden="true">
            {arrows.map(({ from, to, path }) => (
              <path key={`${from} ${to}`} d={path} data-from={nodes[from]?.state} data-to={nodes[to]?.state} />
            ))}
          </svg>
          {nodes.map((node, i) => (
            <a
              key={node.id}
              class="node"
              href={`#${encodeURI(getPanelId(node))}`}
              data-node={node.id}
              data-state={node.state}
              data-tone={getStateTone(node.state)}
              aria-current={node === selected ? "true" : undefined}
              style={{
                left: `${corners[i]?.x}px`,
                top: `${corners[i]?.y}px`,
                width: `${NODE_SIZE.width}px`,
                height: `${NODE_SIZE.height}px`,
              }}
            >
              <StateIcon state={node.state} />
              <span class="node-label" title={node.label}>
                {node.label}
              </span>
              {node.state !== "queued" && <ElapsedTime range={node} />}
              <span class="node-detail">
                <span class="state-word">{getStateLabel(node.state)}</span> · {node.agent}
              </span>
              <ConditionBadge gates={node.gates} />
            </a>
          ))}
        </div>
      </section>
    </Card>
  );
}
