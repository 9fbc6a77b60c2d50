/**
 * PostgreSQL or PGlite, with the same SQL and the same values: int8 is a number, numeric and uuid are strings, and
 * arrays are arrays, also as parameters. Any call may fail with `Unavailable` or `StorageFull`.
 */
export interface Database {
  /** Without `params`, `sql` may hold several statements, and the rows are those of the last. */
  query<Row>(sql: string, params?: unknown[]): Promise<Row[]>;
  /** Commits if `work` resolves. Inside it use only `tx`: PGlite has one connection, and `work` holds it. */
  transaction<T>(work: (tx: Pick<Database, "query">) => Promise<T>): Promise<T>;
  /** Lets the calls under way finish and refuses later ones. */
  close(): Promise<void>;
}
