// Inserts and updates on the hot path. Drizzle builds one statement per table and column set, which is cached.
import {
  and,
  eq,
  getColumns,
  getTableName,
  type InferInsertModel,
  type InferSelectModel,
  type Placeholder,
  sql,
} from "drizzle-orm";
import type { SQLiteColumn, SQLiteTable } from "drizzle-orm/sqlite-core";
import { cachePreparedQuery, type Store } from "./store.ts";

interface WriteStatement {
  run(values: object): { changes: number | bigint; lastInsertRowid: number | bigint };
}

const getStatementCache = cachePreparedQuery(() => new Map<string, WriteStatement>());

function getCachedStatement(store: Store, cacheKey: string, buildStatement: () => WriteStatement): WriteStatement {
  return getStatementCache(store).getOrInsertComputed(cacheKey, buildStatement);
}

function listDefinedKeys(row: object): string[] {
  return Object.entries(row).flatMap(([key, value]) => (value === undefined ? [] : key));
}

function createPlaceholders(keys: string[]): Record<string, Placeholder> {
  return Object.fromEntries(keys.map((key) => [key, sql.placeholder(key)]));
}

/** Inserts `row` and returns its rowid. */
export function insertRow<Table extends SQLiteTable>(store: Store, table: Table, row: InferInsertModel<Table>): number {
  const keys = listDefinedKeys(row);
  const buildStatement = (): WriteStatement =>
    store.db
      .insert(table)
      .values(createPlaceholders(keys) as never)
      .prepare() as WriteStatement;
  return Number(
    getCachedStatement(store, `insert ${getTableName(table)} ${keys}`, buildStatement).run(row).lastInsertRowid,
  );
}

/** Applies `changes` to the rows that equal `where` in each of its columns. Returns whether any row matched. */
export function updateRows<Table extends SQLiteTable>(
  store: Store,
  table: Table,
  where: Partial<InferSelectModel<Table>>,
  changes: Partial<InferSelectModel<Table>>,
): boolean {
  const [whereKeys, keys] = [Object.keys(where), listDefinedKeys(changes)];
  const buildStatement = (): WriteStatement => {
    const columns: Record<string, unknown> = getColumns(table);
    const conditions = whereKeys.map((key) => eq(columns[key] as SQLiteColumn, sql.placeholder(`was ${key}`)));
    return store.db
      .update(table)
      .set(createPlaceholders(keys) as never)
      .where(and(...conditions))
      .prepare() as WriteStatement;
  };
  const whereValues = Object.fromEntries(Object.entries(where).map(([key, value]) => [`was ${key}`, value]));
  return (
    getCachedStatement(store, `update ${getTableName(table)} ${keys} ${whereKeys}`, buildStatement).run({
      ...changes,
      ...whereValues,
    }).changes > 0
  );
}
