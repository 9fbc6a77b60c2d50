import pg from "pg";
import { Internal, RunnelError, StorageFull, Unavailable } from "../../core/errors.js";
import type { Database } from "./database.js";

const DISK_FULL = "53100";
/** Connection faults, a server that is shutting down, and a primary that has become a standby. */
const CONNECTION_UNUSABLE = /^(08|57P|25006)/;

const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

/** The one implementation of `Database`. PostgreSQL and PGlite differ only in the stream that `config` gives. */
export class PooledDatabase implements Database {
  readonly #pool: pg.Pool;
  readonly #name: string;
  readonly #underWay = new Set<Promise<unknown>>();
  #closed: Promise<void> | undefined;

  /** `name` goes into messages, so it holds no secret. */
  constructor(name: string, config: pg.PoolConfig, onIdleError: (error: Error) => void) {
    this.#name = name;
    this.#pool = new pg.Pool({ ...config, types }).on("error", onIdleError);
  }

  query<Row>(sql: string, params?: unknown[]): Promise<Row[]> {
    return this.#withConnection((connection) => connection.query<Row>(sql, params));
  }

  transaction<T>(work: (tx: Pick<Database, "query">) => Promise<T>): Promise<T> {
    return this.#withConnection(async (connection) => {
      await connection.send("BEGIN");
      try {
        const result = await work(connection);
        // After a failed statement the server answers COMMIT by rolling back, with no error.
        const { command } = await connection.send("COMMIT");
        if (command !== "COMMIT") throw new Internal("The transaction was rolled back, as a statement in it failed.");
        return result;
      } catch (error) {
        await connection.send("ROLLBACK").catch(() => undefined);
        throw error;
      }
    });
  }

  close(): Promise<void> {
    // An ending pool would leave the calls in its queue unanswered.
    return (this.#closed ??= Promise.allSettled(this.#underWay).then(() => this.#pool.end()));
  }

  async #withConnection<T>(use: (connection: Connection) => Promise<T>): Promise<T> {
    if (this.#closed) throw new Unavailable(`The connection to ${this.#name} was closed.`);
    const call = this.#pool.connect().then(
      (client) => {
        const connection = new Connection(client, this.#name);
        return use(connection).finally(() => connection.release());
      },
      (error: Error) => {
        throw outage(this.#name, error);
      },
    );
    this.#underWay.add(call);
    return call.finally(() => this.#underWay.delete(call));
  }
}

/** One loan of a pool's client. */
class Connection {
  readonly #client: pg.PoolClient;
  readonly #name: string;
  #unusable: Error | undefined;
  readonly #onError = (error: Error) => void (this.#unusable ??= outage(this.#name, error));

  constructor(client: pg.PoolClient, name: string) {
    // The pool does not listen while a client is lent, and an error that nobody hears ends the process.
    this.#client = client.on("error", this.#onError);
    this.#name = name;
  }

  readonly query = async <Row>(sql: string, params?: unknown[]) => (await this.send(sql, params)).rows as Row[];

  async send(sql: string, params?: unknown[]): Promise<pg.QueryResult> {
    if (this.#unusable) throw this.#unusable;
    try {
      const results = await this.#client.query(sql, params);
      return [results].flat().at(-1) ?? results;
    } catch (error) {
      if (endsConnection(error as Error)) this.#onError(error as Error);
      throw this.#unusable ?? (isDiskFull(error) ? outage(this.#name, error as Error) : error);
    }
  }

  release(): void {
    this.#client.off("error", this.#onError).release(this.#unusable);
    this.#unusable = new Internal("A transaction was used after it had ended.");
  }
}

function endsConnection(error: Error): boolean {
  // pg gives its time-out no code.
  if (!(error instanceof pg.DatabaseError)) return error.message === "Query read timeout";
  return error.severity === "FATAL" || error.severity === "PANIC" || CONNECTION_UNUSABLE.test(error.code ?? "");
}

function isDiskFull(error: unknown): boolean {
  return error instanceof pg.DatabaseError && error.code === DISK_FULL;
}

/** Keeps no cause: pg hangs its client, and so the password, on some errors. */
function outage(name: string, error: NodeJS.ErrnoException): Error {
  if (error instanceof RunnelError) return error;
  if (isDiskFull(error)) return new StorageFull(`The disk of ${name} is full.`);
  return new Unavailable(`Cannot reach ${name}: ${error.message || error.code}`);
}
