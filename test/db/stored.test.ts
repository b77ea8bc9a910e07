import { expect, test } from "bun:test";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { applyMigrations, MIGRATIONS } from "../../src/db/migrate.ts";
import { root } from "../support/binary.ts";
import { buildResultScript, createTestLab } from "../support/lab.ts";
import { openRawStore } from "../support/store.ts";

const homes = join(root, "test/fixtures/homes");

test.each(readdirSync(homes))("a home written by %s opens with all of its data", async (version) => {
  await using lab = await createTestLab();
  cpSync(join(homes, version, "files"), lab.home.dir, { recursive: true });
  writeFileSync(join(lab.home.dir, "state.db"), gunzipSync(readFileSync(join(homes, version, "state.db.gz"))));
  const { json, text } = await Bun.file(join(homes, version, "expected.json")).json();
  // Paths are stored under the home that wrote them, or derived from this one.
  const getNormalizedOutput = async (line, ...flags) =>
    (await lab.runGitmoot(...line.split(" "), ...flags)).replace(/\/[^\s"]*\/state\/\.gitmoot/g, "{home}");
  for (const [line, value] of Object.entries(json))
    expect(JSON.parse(await getNormalizedOutput(line, "--json"))).toMatchObject(value);
  for (const [line, value] of Object.entries(text)) expect(await getNormalizedOutput(line)).toBe(value);
  using db = openRawStore(lab);
  expect(db.prepare("pragma integrity_check").get().integrity_check).toBe("ok");
});

test("the migrations create the schema that the code declares", async () => {
  await using lab = await createTestLab();
  cpSync(join(root, "src/db/migrations"), lab.resolvePath("migrations"), { recursive: true });
  const generate = [
    "drizzle-kit",
    "generate",
    "--dialect",
    "sqlite",
    "--schema",
    "src/db/schema/*.ts",
    "--out",
    lab.resolvePath("migrations"),
  ];
  await lab.runCommandOrThrow([process.execPath, "--bun", ...generate], { cwd: root });
  expect(readdirSync(lab.resolvePath("migrations"))).toHaveLength(MIGRATIONS.length);
});

test("a newer store is refused, and migration is atomic and refused while a daemon runs", async () => {
  await using lab = await createTestLab();
  const applyExtraMigration = (sql) => applyMigrations(openRawStore(lab), lab.home, [...MIGRATIONS, sql]);
  await lab.startDaemon();
  expect(() => applyExtraMigration("create table later (a)")).toThrow("an older daemon is using the store");
  await lab.runGitmoot("daemon", "stop");
  expect(() => applyExtraMigration("create table later (a); nonsense")).toThrow("syntax error");
  await lab.runGitmoot("job", "list");
  applyExtraMigration("create table later (a)");
  expect(await lab.tryGitmoot("job", "list")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("written by a newer gitmoot"),
  });
});

test("a store is not migrated while a foreground command runs a job in it", async () => {
  await using lab = await createTestLab();
  await lab.createRepo();
  const latch = await lab.createLatch();
  await lab.subscribeAgent("slow", `${latch.wait}; ${buildResultScript("done")}`);
  const command = lab.runGitmoot("agent", "ask", "slow", "go");
  await lab.waitUntil("the agent", () => latch.countArrivals());
  const migrateStore = () => applyMigrations(openRawStore(lab), lab.home, [...MIGRATIONS, "create table later (a)"]);
  expect(migrateStore).toThrow(/a command of an older gitmoot, pid \d+, is using the store/);
  latch.open();
  expect(await command).toContain("succeeded");
  expect(migrateStore).not.toThrow();
});
