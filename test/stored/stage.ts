// The model and tools that a sample is written with, and that its unfinished Runs go on with.
import { z } from "zod";
import { createLogger } from "../../platform/logger.js";
import { connect, tool, type Client } from "../../sdk/index.js";
import { FakeModel, type FakeTurn } from "../../sdk/testing.js";
import { dev } from "../../wiring/dev.js";
import { settingsFrom } from "../../wiring/settings.js";
import { collect, never } from "../harness/waiting.js";
import type { TestNats } from "../servers/index.js";

export const SCOPE = { tenant: "acme", principal: "ada", labels: { plan: "gold" } };
/** Its name is not plain, so its subjects carry a hash. */
export const OTHER_SCOPE = { tenant: "Bäckerei & Söhne" };

const USAGE = { input: 120, cacheRead: 30, output: 9 };

/** A message such as `call refund {}` asks for that call. Anything else is answered in words. */
function reply(last: { role: string; content: string }): FakeTurn {
  const [, name, input] = (last.role === "user" && /^call (\w+) (.*)/.exec(last.content)) || [];
  if (name) return { toolCalls: [{ name, arguments: input }], usage: USAGE };
  return { text: `Heard: ${last.content.slice(0, 60)}`, reasoning: "Short is best.", usage: USAGE };
}

export interface Place {
  nats: TestNats;
  databaseUrl: string | undefined;
  dataDir: string;
  /** As RUNNEL_BLOB_STORES. */
  blobs?: string;
}

/** All five services in this process. */
export async function openStage({ nats, databaseUrl, dataDir, blobs }: Place, leaseSeconds = 3600) {
  const effects: string[] = [];
  const define = (name: string, effect: "read" | "write" | "destructive", result: () => unknown) =>
    tool({
      name,
      description: `The ${name} tool.`,
      effect,
      input: z.looseObject({}),
      run: () => (effects.push(name), result()),
    });
  const tools = [
    define("lookup", "read", () => ({ order: 9007199254740993n, note: "naïve \u0000 🙂" })),
    define("ledger", "read", () => "A line of the ledger.\n".repeat(60_000)),
    define("refund", "destructive", () => "paid"),
    define("ship", "write", () => never),
  ];
  const model = new FakeModel(({ system, messages }) =>
    system.startsWith("Summarise") ? { text: "Ada told a long story.", usage: USAGE } : reply(messages.at(-1)!),
  );
  const running = await dev({
    dataDir,
    settings: settingsFrom({
      NATS_URL: nats.url,
      NATS_TOKEN: nats.token,
      NATS_MONITOR_URL: nats.monitorUrl,
      DATABASE_URL: databaseUrl,
      RUNNEL_BLOB_STORES: blobs,
      RUNNEL_PORT: "0",
      RUNNEL_LEASE_SECONDS: String(leaseSeconds),
    }),
    logger: createLogger("error"),
    models: [model],
    options: { tools, prices: { fake: { input: 3, cacheRead: "0.3", output: 15 } } },
  });
  const clients: Client[] = [];
  const connectWith = (key: string, scope?: typeof OTHER_SCOPE) => {
    clients.push(connect(running.address, { key, scope }));
    return clients.at(-1)!;
  };
  return {
    model,
    effects,
    connectWith,
    client: connectWith(running.key, SCOPE),
    /** It reaches every tenant. */
    root: connectWith(running.key),
    async close() {
      for (const client of clients) await client.close();
      await running.close();
    },
  };
}

export type Stage = Awaited<ReturnType<typeof openStage>>;

/** Every view of every Run, as JSON. One that is refused is the name of its error. */
export async function viewsOf({ root }: Stage, runs: Record<string, string>): Promise<object> {
  const views: Record<string, unknown> = {
    list: await root.list({ pageSize: 1000 }),
    usage: await root.usage({ groupBy: "specName" }),
    keys: await root.listKeys(),
  };
  for (const [name, runId] of Object.entries(runs)) {
    const ofRun = async () => {
      const status = await root.status(runId);
      return {
        status,
        records: await root.records(runId),
        answer: await root.answer(runId),
        thread: await root.thread(runId),
        report: await root.report(runId, { childDepth: 3 }),
        trace: await root.trace(runId),
        text: status.terminalState === "completed" ? await collect(root.streamText(runId)) : null,
      };
    };
    views[`run ${name}`] = await ofRun().catch((error) => error.name);
  }
  return JSON.parse(JSON.stringify(views, (_, value) => (typeof value === "bigint" ? `${value}n` : value)));
}
