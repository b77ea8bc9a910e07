// Computes the positions of nodes and edges. They depend only on the graph's shape, so a state change moves no node.
import { graphlib, layout } from "@dagrejs/dagre";

import { computeDepths } from "../lib/depths.ts";

export const NODE_SIZE = { width: 196, height: 60 } as const;
const MARGIN = 28;
const NODE_GAP = { x: 48, y: 20 } as const;
/** Node count plus the sum of edge spans. Above it, dagre can take seconds and leaves large empty areas. */
const MAX_DAGRE_GRAPH_SIZE = 150;

export type GraphShape = [id: string, after: string[]][];
type Point = { x: number; y: number };
type Edge = { from: number; to: number; span: number };

interface Positions {
  width: number;
  height: number;
  centres: Point[];
  /** For each edge, the points at which it crosses the columns between its endpoints. */
  waypoints: Point[][];
}

export interface Layout {
  width: number;
  height: number;
  /** The nodes' top left corners, in the order of `shape`. */
  corners: Point[];
  arrows: { from: number; to: number; path: string }[];
}

/** Returns SVG path data that is horizontal within each crossed column, and curved between columns. */
function buildEdgePath([first, ...rest]: Point[]): string {
  const halfWidth = NODE_SIZE.width / 2;
  let cursor = { x: (first?.x ?? 0) + halfWidth, y: first?.y ?? 0 };
  let path = `M${cursor.x} ${cursor.y}`;
  for (const [i, { x, y }] of rest.entries()) {
    const middle = (cursor.x + x - halfWidth) / 2;
    path += `C${middle} ${cursor.y} ${middle} ${y} ${x - halfWidth} ${y}`;
    cursor = { x: x + halfWidth, y };
    if (i < rest.length - 1) path += `H${cursor.x}`;
  }
  return path;
}

function positionWithDagre(depths: number[], edges: Edge[]): Positions {
  const graph = new graphlib.Graph();
  graph.setGraph({
    rankdir: "LR",
    nodesep: NODE_GAP.y,
    edgesep: 12,
    ranksep: NODE_GAP.x,
    marginx: MARGIN,
    marginy: MARGIN,
  });
  for (const i of depths.keys()) graph.setNode(String(i), { ...NODE_SIZE });
  // `minlen` puts each node in its earliest possible column, so steps that start together share a column.
  for (const { from, to, span } of edges) graph.setEdge(String(from), String(to), { minlen: span });
  layout(graph);

  const { width, height } = graph.graph();
  // Dagre orders tied nodes from bottom to top, which is the reverse of reading order.
  const flipVertically = ({ x, y }: Point): Point => ({ x, y: height - y });
  const waypoints = edges.map(({ from, to }) => {
    // Dagre returns the two endpoints, and between them points that alternate between gaps and columns.
    const points: Point[] = graph.edge(String(from), String(to)).points;
    return points.slice(1, -1).flatMap((point, i) => (i % 2 === 1 ? flipVertically(point) : []));
  });
  return { width, height, centres: depths.map((_, i) => flipVertically(graph.node(String(i)))), waypoints };
}

/** One column per depth, sorted by the mean y of each node's predecessors. Long edges pass behind other nodes. */
function positionInColumns(depths: number[], edges: Edge[]): Positions {
  const [columnStride, rowStride] = [NODE_SIZE.width + NODE_GAP.x, NODE_SIZE.height + NODE_GAP.y];
  const columns = [...Map.groupBy(depths.keys(), (i) => depths[i] ?? 0)].sort(([a], [b]) => a - b);
  const height = Math.max(...columns.map(([, nodes]) => nodes.length)) * rowStride - NODE_GAP.y + 2 * MARGIN;
  const incoming = Map.groupBy(edges, ({ to }) => to);
  const centres: Point[] = [];
  const getMeanPredecessorY = (i: number): number =>
    incoming.get(i)?.reduce((mean, { from }, _, all) => mean + (centres[from]?.y ?? 0) / all.length, 0) ?? 0;
  for (const [depth, nodes] of columns) {
    const top = (height - (nodes.length - 1) * rowStride) / 2;
    for (const [row, i] of nodes.sort((a, b) => getMeanPredecessorY(a) - getMeanPredecessorY(b)).entries()) {
      centres[i] = { x: MARGIN + NODE_SIZE.width / 2 + depth * columnStride, y: top + row * rowStride };
    }
  }
  return { width: columns.length * columnStride - NODE_GAP.x + 2 * MARGIN, height, centres, waypoints: [] };
}

export function computeLayout(shape: GraphShape): Layout {
  // Nodes are keyed by index: dagre stores them in plain objects, where an id such as `constructor` would collide.
  const indexById = new Map(shape.map(([id], i) => [id, i]));
  const depths = [...computeDepths(shape).values()];
  const edges = shape.flatMap(([, after], to) =>
    after.map((id) => {
      const from = indexById.get(id) ?? to;
      return { from, to, span: Math.max(1, (depths[to] ?? 0) - (depths[from] ?? 0)) };
    }),
  );
  const size = edges.reduce((sum, { span }) => sum + span, shape.length);
  const { width, height, centres, waypoints } = (size <= MAX_DAGRE_GRAPH_SIZE ? positionWithDagre : positionInColumns)(
    depths,
    edges,
  );
  return {
    width,
    height,
    corners: centres.map(({ x, y }) => ({ x: x - NODE_SIZE.width / 2, y: y - NODE_SIZE.height / 2 })),
    arrows: edges.map(({ from, to }, i) => {
      const points = [centres[from], waypoints[i], centres[to]].flatMap((point) => point ?? []);
      return { from, to, path: buildEdgePath(points) };
    }),
  };
}
