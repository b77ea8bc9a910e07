import { expect, test } from "bun:test";
import { isSnapshotCurrent, snapshotChangeTimes } from "../../src/platform/change-times.ts";
import { createTestLab } from "../support/lab.ts";

test.each([
  ["a rewrite with the same size and mtime", "cp -p deep/er/a ../old; printf 2 >deep/er/a; touch -r ../old deep/er/a"],
  ["a new file", ": >deep/er/b"],
  ["a removal", "rm deep/er/a"],
  ["a change of mode", "chmod +x deep/er/a"],
  ["a directory replaced by a file", "rm -r deep; : >deep"],
])("%s invalidates a ctime snapshot, and reading does not", async (_, change) => {
  await using lab = await createTestLab();
  lab.writeFile("work/deep/er/a", "1");
  const snapshot = await lab.waitUntil("a ctime snapshot", () =>
    [snapshotChangeTimes([lab.cwd])].find((result) => result !== "too_recent"),
  );
  await lab.runCommandOrThrow(["grep", "-r", "1", "."]);
  expect(isSnapshotCurrent(snapshot)).toBe(true);
  await lab.runCommandOrThrow(["sh", "-c", change]);
  expect(isSnapshotCurrent(snapshot)).toBe(false);
});
