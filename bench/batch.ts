import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { agent, localStore, openaiCompatible, session, workflow, type Client } from "runnel-runtime";
import { z } from "zod";
import { decodeCommit } from "../core/commit.js";
import { createLogger } from "../platform/logger.js";
import type { Storage } from "../platform/storage/storage.js";
import { scratchFolder } from "../test/servers/scratch-folder.js";
import { withDeployment, type Deployment } from "./deployment.js";
import { print, quantile, rounded } from "./figures.js";
import type { Suite } from "./suite.js";

const ROUNDS = 3;
/** `BATCH_ITEMS` is for a quick try. The small batch is a tenth of it. */
const LARGE = Number(process.env.BATCH_ITEMS || 5000);
const SMALL = LARGE / 10;

const DOUBLER = agent("doubler")
  .model("provider")
  .outputSchema(z.object({ double: z.int() }));
const SPEC = workflow("batch")
  .inputSchema(z.array(z.int()))
  .foreach(
    "each",
    ({ input }) => input,
    (steps) => steps.agent("double", DOUBLER, ({ item }) => item),
  )
  .build();

/** Answers at once, at any rate. */
const provider = createServer((request, response) => {
  void json(request).then((body) => {
    const item = Number((body as { messages: { content: string }[] }).messages.at(-1)?.content);
    const choices = [{ index: 0, delta: { content: JSON.stringify({ double: 2 * item }) }, finish_reason: "stop" }];
    const chunk = JSON.stringify({ choices, usage: { prompt_tokens: 10, completion_tokens: 5 } });
    response.writeHead(200, { "content-type": "text/event-stream" }).end(`data: ${chunk}\n\ndata: [DONE]\n\n`);
  });
});

/** The bytes of the Commits and their blobs since `after`, which are those of one Run and of its children. */
async function bytesSince(storage: Storage, after: number[], parentId: string) {
  const heads = await storage.heads();
  const reached = [...after];
  const done = new AbortController();
  const bytes = { parent: 0, children: 0 };
  await storage.tail(
    after,
    (commits) => {
      for (const { runId, stream, position, data } of commits) {
        const blobs = decodeCommit(runId, data).records.reduce((sum, { blob }) => sum + (blob?.bytes ?? 0), 0);
        bytes[runId === parentId ? "parent" : "children"] += data.length + blobs;
        reached[stream] = position;
      }
      if (heads.every((head, stream) => reached[stream]! >= head)) done.abort();
    },
    done.signal,
  );
  return bytes;
}

async function runBatch(client: Client, count: number): Promise<string> {
  // Of one width, so that an item's own bytes are the same in both sizes.
  const items = Array.from({ length: count }, (_, index) => 100_000 + index);
  const { runId, output } = await client.ask(SPEC, items);
  assert.deepEqual(
    output,
    items.map((item) => ({ double: 2 * item })),
  );
  return runId;
}

/** After a warm-up the sizes alternate. Prints the medians per item of what `measure` gives, and their ratios. */
async function compare(system: string, name: string, measure: (count: number) => Promise<Record<string, number>>) {
  const units = Object.keys(await measure(LARGE));
  const samples: { count: number; figures: Record<string, number> }[] = [];
  for (let round = 0; round < ROUNDS; round++)
    for (const count of [SMALL, LARGE]) samples.push({ count, figures: await measure(count) });

  const median = (items: number, unit: string): number =>
    quantile(
      samples.flatMap(({ count, figures }) => (count === items ? figures[unit]! / count : [])),
      0.5,
    );
  const each = (figure: (unit: string) => number) =>
    Object.fromEntries(units.map((unit) => [unit, rounded(figure(unit), 3)]));
  for (const items of [SMALL, LARGE])
    print(system, name, { items, rounds: ROUNDS, perItem: each((unit) => median(items, unit)) });
  print(system, name, { ratio: each((unit) => median(LARGE, unit) / median(SMALL, unit)) });
}

const compareTimes = ({ system, client }: Deployment) =>
  compare(system, "time", async (count) => {
    const startMs = performance.now();
    await runBatch(client, count);
    const ms = performance.now() - startMs;
    // The read models' work on this batch must not run into the next.
    await client.list({ pageSize: 1 });
    return { ms };
  });

/** In a session, whose store can be read directly. */
async function compareBytes(baseUrl: string): Promise<void> {
  const folder = await scratchFolder();
  const store = localStore(folder.path);
  const client = await session(openaiCompatible({ baseUrl }), { store });
  const { storage, close } = await store.open(createLogger("error"));
  try {
    assert(storage, "a local store has its storage");
    await compare("runnel-session", "bytes", async (count) => {
      const before = await storage.heads();
      const bytes = await bytesSince(storage, before, await runBatch(client, count));
      return { parentBytes: bytes.parent, childBytes: bytes.children, bytes: bytes.parent + bytes.children };
    });
  } finally {
    await client.close().finally(close).finally(folder.remove);
  }
}

/** What one item of a `foreach` of agent Steps costs, in a small batch and in one ten times as large. */
export const batch: Suite = {
  cases: ["time", "bytes"],
  async run(options) {
    assert(Number.isInteger(SMALL) && SMALL > 0, "BATCH_ITEMS must be a positive multiple of 10.");
    await once(provider.listen(0, "127.0.0.1"), "listening");
    const providerUrl = `http://127.0.0.1:${(provider.address() as AddressInfo).port}/v1`;
    try {
      if (options.wants("time")) await withDeployment({ ...options, providerUrl }, compareTimes);
      if (options.wants("bytes")) await compareBytes(providerUrl);
    } finally {
      provider.close().closeAllConnections();
    }
  },
};
