import { Socket } from "node:net";
import pg from "pg";
import { ConfigError } from "../../core/errors.js";
import type { Logger } from "../logger.js";
import { authoritiesOf, needsTls, type ServerLinks } from "../tls/client.js";
import { hostOf } from "../tls/loopback.js";
import type { Database } from "./database.js";
import { PooledDatabase } from "./pooled-database.js";

const CONNECT_MS = 5000;
/** Ends the wait on a server that has gone silent. `query_timeout` in the URL overrides it. */
const QUERY_MS = 120_000;
const KEEP_ALIVE_MS = 10_000;
/** No shorter than the connect time-out, so that no call is still waiting for a connection when it ends. */
const CLOSE_GRACE_MS = CONNECT_MS;

/** Connects when first used, and again whenever the server comes back. */
export function openPostgres(url: string, logger: Logger, links: ServerLinks = {}): Database {
  const { host, port } = addressOf(url);
  const name = `PostgreSQL at ${host}:${port}`;
  const sockets = new Set<Socket>();
  const config: pg.PoolConfig = {
    connectionString: url,
    // An `sslmode` in the URL comes before this.
    ssl: sslFor(host, links),
    fallback_application_name: "runnel",
    connectionTimeoutMillis: CONNECT_MS,
    query_timeout: QUERY_MS,
    keepAlive: true,
    keepAliveInitialDelayMillis: KEEP_ALIVE_MS,
    stream() {
      const socket = new Socket().once("close", () => sockets.delete(socket));
      sockets.add(socket);
      return socket;
    },
  };
  const database = new PooledDatabase(name, config, ({ message }) => {
    logger.warn({ reason: message }, `Lost an idle connection to ${name}`);
  });
  return {
    query: (sql, params) => database.query(sql, params),
    transaction: (work) => database.transaction(work),
    close() {
      // A silent server must not hold up a shutdown.
      setTimeout(() => sockets.forEach((socket) => socket.destroy()), CLOSE_GRACE_MS).unref();
      return database.close();
    },
  };
}

function sslFor(host: string, links: ServerLinks): pg.PoolConfig["ssl"] {
  const isSocketFolder = host.startsWith("/");
  if (isSocketFolder || process.env.PGSSLMODE || !needsTls(hostOf(`${host}:0`), links)) return undefined;
  let ca = authoritiesOf(links);
  return {
    // The driver reads this for each connection, at a point where an exception would end the process.
    get ca() {
      try {
        return (ca = authoritiesOf(links));
      } catch {
        return ca;
      }
    },
  };
}

function addressOf(url: string): { host: string; port: number } {
  const refusal = "The database URL must read postgres://user:password@host:port/database, with percent-encoded parts";
  if (!/^postgres(ql)?:\/\//.test(url)) throw new ConfigError(`${refusal}.`);
  try {
    return new pg.Client(url);
  } catch (error) {
    throw new ConfigError(`${refusal}: ${(error as Error).message}`);
  }
}
