/** Maps each step id to the length of its longest dependency path. `steps` must be in topological order. */
export function computeDepths(steps: [id: string, needs: string[]][]): Map<string, number> {
  const depths = new Map<string, number>();
  for (const [id, needs] of steps) depths.set(id, Math.max(-1, ...needs.map((need) => depths.get(need) ?? 0)) + 1);
  return depths;
}
