import { randomBytes } from "node:crypto";
import pg from "pg";

/** How the global set-up tells the test workers where its PostgreSQL is. */
export const SERVER_VARIABLE = "RUNNEL_TEST_POSTGRES_URL";

/** The URL of a fresh database that lasts until the end of the test run, or undefined where only PGlite is left. */
export async function createTestDatabase(): Promise<string | undefined> {
  const serverUrl = process.env[SERVER_VARIABLE];
  if (!serverUrl) return undefined;
  const name = `test_${randomBytes(8).toString("hex")}`;
  const client = new pg.Client(serverUrl);
  await client.connect();
  await client.query(`CREATE DATABASE ${name}`).finally(() => client.end());
  return new URL(name, serverUrl).href;
}
