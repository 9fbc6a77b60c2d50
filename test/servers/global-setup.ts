import { NoPostgres, startPostgres } from "./postgres.js";
import { SERVER_VARIABLE } from "./test-database.js";

/** Starts the one PostgreSQL of a test run. Vitest calls the result when the run is over. */
export default async function setup(): Promise<(() => Promise<void>) | undefined> {
  // Every test and every program that one starts inherits this environment. None may reach a real provider.
  for (const name of Object.keys(process.env)) if (/^(OPENAI|ANTHROPIC)_/.test(name)) delete process.env[name];
  try {
    const { url, stop } = await startPostgres();
    process.env[SERVER_VARIABLE] = url;
    return stop;
  } catch (error) {
    if (!(error instanceof NoPostgres) || process.env.CI === "true") throw error;
    console.warn(`${error.message} The tests use PGlite instead, and skip what needs a server.`);
    return undefined;
  }
}
