import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { computeLayout, NODE_SIZE } from "../../src/web/ui/run/layout.ts";

test("in any graph, nodes lie inside the canvas, never overlap and are to the right of their dependencies", async () => {
  const property = fc.property(
    fc.array(fc.array(fc.nat(), { maxLength: 3 }), { minLength: 1, maxLength: 50, size: "max" }),
    (dependencyIndexes) => {
      const getNodeId = (i) => ["constructor", "__proto__"][i] ?? `step-${i}`;
      const shape = dependencyIndexes.map((needs, i) => [
        getNodeId(i),
        i ? [...new Set(needs.map((n) => getNodeId(n % i)))] : [],
      ]);
      const { width, height, corners, arrows } = computeLayout(shape);
      for (const [i, { x, y }] of corners.entries()) {
        expect(x >= 0 && y >= 0 && x + NODE_SIZE.width <= width && y + NODE_SIZE.height <= height).toBe(true);
        expect(
          corners
            .slice(0, i)
            .filter((other) => Math.abs(other.x - x) < NODE_SIZE.width && Math.abs(other.y - y) < NODE_SIZE.height),
        ).toEqual([]);
      }
      expect(arrows).toHaveLength(shape.flatMap(([, needs]) => needs).length);
      expect(arrows.filter(({ from, to, path }) => corners[from].x >= corners[to].x || path.includes("NaN"))).toEqual(
        [],
      );
    },
  );
  await fc.assert(property, { seed: 6, numRuns: 60 });
});
