import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { agent, connect, workflow, type Client } from "runnel-runtime";
import type { Deployment } from "./deployment.js";
import { REFUNDER } from "./refund.js";

export interface Stage extends Deployment {
  /** Times some work, and gives its result. */
  time<Result>(call: string, work: () => Promise<Result>): Promise<Result>;
  /** Times every call that reads a Run, through the SDK and through plain gRPC. */
  timeReads(runId: string): Promise<void>;
}

export async function drained(items: AsyncIterable<unknown>): Promise<void> {
  for await (const _ of items);
}

const times = <Item>(count: number, make: (n: number) => Item) => Array.from({ length: count }, (_, n) => make(n));
const OBEDIENT = agent("obedient").model("obedient");
const REFERENCE = agent("reference").model("reference").tools("lookup_order").limits({ maxTurns: 1000 });
const eachOf = (child: typeof OBEDIENT) =>
  workflow("each").foreach(
    "each",
    ({ input }) => input as never,
    (steps) => steps.agent("one", child, ({ item }) => item),
    { concurrency: 256 },
  );

async function waiting(client: Client): Promise<{ runId: string; waitId: string }> {
  const { runId } = await client.dispatch(await client.publish(REFUNDER), { input: "A1" });
  for await (const record of client.stream(runId))
    if (record.type === "wait_opened") return { runId, waitId: record.waitId };
  throw new Error(`Run ${runId} asked for no approval.`);
}

/** Each is measured at `size`, which is usual, and at ten times that. */
export const SHAPES: Record<string, { size: number; run(stage: Stage, size: number): Promise<unknown> }> = {
  turns: {
    size: 30,
    async run({ client, time, timeReads }, turns) {
      const { runId } = await time("ask", () => client.ask(REFERENCE, { question: randomUUID(), turns }));
      await timeReads(runId);
      await time("erase", () => client.erase({ runId }));
    },
  },
  thread: {
    size: 30,
    async run({ client, time }, length) {
      const runIds: string[] = [];
      await time("ask, all", async () => {
        while (runIds.length < length)
          runIds.push((await client.ask(OBEDIENT, "Hello.", { continues: runIds.at(-1) })).runId);
      });
      assert.equal((await time("thread", () => client.thread(runIds.at(-1)!))).messages.length, 2 * length);
      await time("list", () => client.list({ threadId: runIds[0], pageSize: 1000 }));
      await time("usage", () => client.usage({ threadId: runIds[0] }));
      await time("erase", () => client.erase({ thread: runIds[0]! }));
    },
  },
  children: {
    size: 50,
    async run({ client, time, timeReads }, count) {
      const { runId } = await time("ask", () => client.ask(eachOf(OBEDIENT), times(count, String)));
      await timeReads(runId);
      await time("erase", () => client.erase({ runId }));
    },
  },
  "waiting-children": {
    size: 25,
    async run({ client, time }, count) {
      const version = await client.publish(eachOf(agent("refunder").model("refunder").tools("refund")));
      const { runId } = await client.dispatch(version, { input: times(count, String) });
      const approvals = async () => (await client.status(runId)).waits.filter(({ kind }) => kind === "approval");
      while ((await approvals()).length < count);
      const waits = await time("status", approvals);
      await time("list", () => client.list({ wait: "approval", pageSize: 1000 }));
      await time("report", () => client.report(runId));
      await time("resume, half", async () => {
        for (const { id } of waits.slice(0, count / 2)) await client.resume(runId, { waitId: id, approved: true });
      });
      await time("interrupt", () => client.interrupt(runId).then(() => drained(client.stream(runId))));
    },
  },
  "result-bytes": {
    size: 1_000_000,
    async run({ client, time, timeReads }, bytes) {
      const { runId } = await time("ask", () =>
        client.ask(OBEDIENT.tools("fill_0"), { call: "fill_0", input: { bytes } }),
      );
      await timeReads(runId);
    },
  },
  "input-bytes": {
    size: 1_000_000,
    run: ({ client, time }, bytes) => time("ask", () => client.ask(OBEDIENT, "naïve ".repeat(bytes / 7))),
  },
  tools: {
    size: 50,
    async run({ client, time }, count) {
      const spec = OBEDIENT.instructions(randomUUID()).tools(...times(count, (n) => `fill_${n}`));
      const version = await time("publish", () => client.publish(spec));
      await time("ask", () => client.ask(version, { call: "fill_1", input: { bytes: 100 } }));
    },
  },
  messages: {
    size: 90,
    async run({ client, time }, count) {
      const { runId, waitId } = await waiting(client);
      await time("send, all", async () => {
        for (let n = 0; n < count; n++) await client.send(runId, `Message ${n}.`);
      });
      await time("status", () => client.status(runId));
      await time("resume", () =>
        client.resume(runId, { waitId, approved: true }).then(() => drained(client.stream(runId))),
      );
    },
  },
  readers: {
    size: 100,
    async run({ client, time }, count) {
      const { runId, waitId } = await waiting(client);
      const readers = times(count, (n) => (n % 2 ? client.watch(runId) : client.stream(runId)));
      await time("join", () => Promise.all(readers.map((reader) => reader.next())));
      await time("resume, to the last reader's end", () =>
        Promise.all([client.resume(runId, { waitId, approved: true }), ...readers.map(drained)]),
      );
    },
  },
  tenants: {
    size: 100,
    async run({ address, key, time }, count) {
      await using admin = connect(address, { key });
      const specName = randomUUID();
      const version = await admin.publish(agent(specName).model("obedient"));
      const tenants = times(count, () => randomUUID());
      await time("createKey, all", () => Promise.all(tenants.map((tenant) => admin.createKey({ tenant }))));
      await time("ask, all", () =>
        Promise.all(tenants.map((tenant) => admin.ask(version, "Hi.", { scope: { tenant } }))),
      );
      const { groups } = await time("usage", () => admin.usage({ specName, groupBy: "tenant" }));
      assert.equal(groups.length, count);
    },
  },
};
