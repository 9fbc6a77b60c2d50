import { randomUUID } from "node:crypto";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { Interrupt } from "../../gen/runnel/internal/v1/log.js";
import { Blobs } from "../../platform/blobs/blobs.js";
import { createLogger } from "../../platform/logger.js";
import { openPostgres } from "../../platform/database/postgres.js";
import { memoryStorage } from "../../platform/storage/memory.js";
import type { Storage } from "../../platform/storage/storage.js";
import { openTelemetry, session, tool, type Store } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { Log } from "../../services/log/service.js";
import { startBackend } from "../../wiring/backend.js";
import { endOf } from "../control/observe.js";
import { collect, gate, never, until } from "../harness/waiting.js";
import { createTestDatabase } from "../servers/index.js";
import { SERVER_VARIABLE } from "../servers/test-database.js";
import { rowsIn } from "./scan.js";

vi.stubEnv("RUNNEL_LOG_LEVEL", "silent");
const logger = createLogger("silent");
const withDatabase = test.runIf(process.env[SERVER_VARIABLE]);

const MARKER = randomUUID();
const LARGE = MARKER.repeat(8000);
const DAY_MS = 24 * 60 * 60 * 1000;
const KEY = "k".repeat(16);

const refund = tool({
  name: "refund",
  description: "Pays.",
  effect: "destructive",
  input: z.object({}),
  run: () => "",
});
const CHILD = { name: "child", description: "Helps.", model: "fake", tools: ["refund"] };
const PARENT = { name: "parent", model: "fake", tools: ["remember", "refund"], subagents: [CHILD] };
const PLAIN = { name: "plain", model: "fake" };

/** The parent remembers, and hands a large task to a child that then waits for an approval. */
const newModel = () =>
  new FakeModel(({ tools, messages }) => {
    const call = (name: string, input = {}) => ({ toolCalls: [{ name, arguments: input }] });
    const has = (name: string) => tools.some((offered) => offered.name === name);
    if (!has("child")) return has("refund") ? call("refund") : { text: "Done." };
    return messages.at(-1)!.role === "user" ? call("remember", { fact: MARKER }) : call("child", { task: LARGE });
  });

/** As a memoryStore, on a storage and a database that the test holds. */
function storeOn(storage: Storage, url?: string): Store {
  return {
    async open(_, keeping) {
      const backend = await startBackend({
        storage,
        openDatabase: async () => openPostgres(url!, logger),
        volatile: !url,
        retention: keeping?.retentionDays ? keeping : undefined,
        rootKey: KEY,
        logger,
        leaseMs: 60_000,
        alone: true,
      });
      const { gateway, log, scheduler, close } = backend;
      return { gateway: gateway.service, key: KEY, log, scheduler, storage, patienceMs: 0, close };
    },
  };
}

const open = (storage: Storage, url?: string, options = {}) =>
  session(newModel(), { store: storeOn(storage, url), tools: [refund], principal: "ada", ...options });

/** Calls `before` ahead of each write. */
const intercepted = (storage: Storage, before: (method: string, args: any[]) => unknown): Storage =>
  new Proxy(storage, {
    get(target: any, method: string) {
      if (!["append", "purge", "put", "create", "remove"].includes(method))
        return target[method]?.bind?.(target) ?? target[method];
      return async (...args: any[]) => (await before(method, args), target[method](...args));
    },
  });

async function holdsMarker(storage: Storage): Promise<boolean> {
  const keys = (await Promise.all(["blob", "memory"].map((kind) => storage.keys(kind)))).flat();
  const logs = await Promise.all((await storage.runs("local")).map((runId) => storage.read(runId, 0)));
  return keys.length > 0 || logs.some(({ commits }) => commits.some(({ data }) => Buffer.from(data).includes(MARKER)));
}

async function waitingTree(client: Awaited<ReturnType<typeof open>>): Promise<string> {
  const error = await client.ask(PARENT, MARKER).catch((error) => error);
  expect(error.name).toBe("RunWaiting");
  return error.runId;
}

/** Tells whether the erasure got as far as that write. */
async function crashAtWrite(count: number, kind: string): Promise<boolean> {
  const [storage, crashed] = [memoryStorage(), gate<boolean>()];
  const url = kind === "thread" ? await createTestDatabase() : undefined;
  let [left, dead] = [Infinity, false];
  const dying = intercepted(storage, (_, [key]) => {
    if (key === "deployment.id") return;
    if (dead) throw new Error("This process is no more.");
    if (left-- <= 0) return (crashed.open(true), never);
  });
  const first = await open(dying, url);
  const runId = await waitingTree(first);
  if (kind !== "runId") await first.dispatch(await first.publish(PLAIN), { input: MARKER, continues: runId });
  left = count;
  const erasing = first.erase({ [kind]: kind === "tenant" ? "local" : runId } as any).then(() => false);
  const reached = await Promise.race([crashed, erasing]);
  dead = true;
  await first.close();

  // Nobody asks again.
  await using second = await open(storage, url);
  await until(async () => (await storage.keys("erasure")).length === 0);
  expect(await holdsMarker(storage), `after ${count} writes`).toBe(false);
  expect(await endOf(second.status(runId))).toBe("RunErased");
  return reached;
}

test.for(["runId", "thread", "tenant"])(
  "erasing by %s is finished after a crash at any write",
  async (kind, { skip }) => {
    skip(kind === "thread" && !process.env[SERVER_VARIABLE], "it needs a PostgreSQL server");
    const reached: boolean[] = [];
    const width = kind === "thread" ? 8 : 32;
    // The first write is the one that makes it owed.
    while (!reached.includes(false))
      reached.push(
        ...(await Promise.all(Array.from({ length: width }, (_, i) => crashAtWrite(reached.length + i + 1, kind)))),
      );
    expect(reached.indexOf(false)).toBeGreaterThan(10);
  },
);

test("a log replica that slept through an erasure serves nothing, and takes back the blob and the fact it was storing", async () => {
  const storage = memoryStorage();
  await using client = await open(storage);
  const runId = await waitingTree(client);
  const [woken, asleep] = [gate(), new Set<string>()];
  const slow = intercepted(storage, (method, [key]) => method === "create" && (asleep.add(key), woken));
  const [reader, writer] = [new Log(storage), new Log(slow, new Blobs(slow))];
  await reader.state({ runId, reach: undefined });
  const message = { queue: "steer", message: { text: LARGE, json: "" }, principal: "", key: "", digest: "" } as const;
  const writes = [
    writer.command({ runId, reach: undefined, command: { $case: "send", value: { message, successor: undefined } } }),
    writer.remember({ runId, fact: { id: "late", text: MARKER } }),
  ].map(endOf);
  await until(() => asleep.size === 2);

  await client.erase({ runId });
  woken.open();
  expect(await Promise.all(writes)).toEqual(["RunErased", "RunErased"]);
  expect(await endOf(reader.state({ runId, reach: undefined }))).toBe("RunErased");
  expect(await endOf(reader.read({ runId, reach: undefined, after: 0 }))).toBe("RunErased");
  expect(await holdsMarker(storage)).toBe(false);
});

test("a scheduler that was away for an erasure lets the next Run of the Thread go", async () => {
  const storage = memoryStorage();
  const first = await open(storage);
  const { runId } = await first.ask(CHILD, MARKER).catch((error) => error);
  const next = await first.dispatch(await first.publish(PLAIN), { input: "Next.", continues: runId });
  await first.close();
  // Its snapshot has the Run waiting, and the settlement is purged before it can read that.
  const log = new Log(storage);
  await log.command({ runId, reach: undefined, command: { $case: "interrupt", value: Interrupt.create() } });
  expect(await log.erase({ runId, tenant: "local" })).toEqual({ live: false, erased: true });
  await using second = await open(storage);
  expect(await collect(second.streamText(next.runId))).toEqual(["Done."]);
});

test("a reader that had fallen behind is not given the rest", async () => {
  await using client = await open(memoryStorage());
  const runId = await waitingTree(client);
  const records = client.stream(runId, { after: (await client.status(runId)).headSeq - 1 });
  await records.next();
  await client.send(runId, MARKER);
  await client.erase({ runId });
  expect(await endOf(records.next())).toBe("RunErased");
});

test("spans that wait for a destination which is down are not sent once their Run is erased", async () => {
  let [down, tries] = [true, 0];
  const sent: any[] = [];
  const exporter = {
    export: (spans, done) => (
      tries++,
      down || sent.push(...spans),
      done({ code: Number(down), error: new Error("down") })
    ),
    shutdown: async () => {},
  };
  const client = await open(memoryStorage(), undefined, { telemetry: openTelemetry({ exporter, content: true }) });
  const { runId } = await client.ask(PLAIN, MARKER);
  await client.ask(PLAIN, "another");
  await until(() => tries > 0);
  await client.erase({ runId });
  down = false;
  await client.close();
  const attributes = JSON.stringify(sent.map(({ attributes }) => attributes));
  expect([attributes.includes("another"), attributes.includes(MARKER)]).toEqual([true, false]);
});

withDatabase("retention erases old settled trees and nothing live, and then their tombstones expire", async () => {
  const [storage, url] = [memoryStorage(), (await createTestDatabase())!];
  const { now } = Date;
  onTestFinished(() => void (Date.now = now));
  const onDay = (day: number, options = {}) => ((Date.now = () => now() + day * DAY_MS), open(storage, url, options));
  const keeping = { retentionDays: 2, tombstoneDays: 3 };
  const keyed = { idempotencyKey: "once" };

  let client = await onDay(0);
  const old = (await client.ask(PLAIN, "old", keyed)).runId;
  const first = (await client.ask(PLAIN, "first", { idempotencyKey: "chat" })).runId;
  const [live, slow] = [await waitingTree(client), await waitingTree(client)];
  await client.close();

  client = await onDay(3);
  const young = (await client.ask(PLAIN, "young", { continues: first })).runId;
  await client.interrupt(slow);
  await collect(client.stream(slow));
  const usage = await client.usage();
  expect(await endOf(client.status(old))).toBe("ok");
  await client.close();

  client = await onDay(3, keeping);
  await expect.poll(() => endOf(client.ask(PLAIN, "old", keyed))).toBe("RunErased");
  await expect.poll(() => endOf(client.status(first))).toBe("RunErased");
  await until(async () => (await storage.keys("erasure")).length === 0);
  expect(await Promise.all([live, slow, young].map((id) => endOf(client.status(id))))).toEqual(["ok", "ok", "ok"]);
  expect(await client.usage()).toEqual(usage);
  await client.close();

  // The newest message of a stream stays, or a new scheduler would wait for it for ever.
  expect(await new Log(storage).expire({ runId: old, erasedBeforeMs: Date.now() + DAY_MS })).toEqual({ gone: false });
  client = await onDay(6.5);
  await client.ask(PLAIN, "next", { continues: young });
  await client.close();

  client = await onDay(6.5, { ...keeping, retentionDays: 30 });
  await expect.poll(async () => (await rowsIn(url)).join()).not.toContain(`runnel_erased (${old}`);
  expect(await endOf(client.status(old))).toBe("RunNotFound");
  expect(await client.ask(PLAIN, "anew", keyed)).toMatchObject({ runId: old, text: "Done." });

  // A new Run under an id that the Thread still names would be taken for its history.
  const strangers = { idempotencyKey: "chat", scope: { tenant: "local", principal: "bob" } };
  const reuse = await endOf(client.ask(PLAIN, "Bob's secret", strangers));
  expect((await client.thread(young)).runIds).toEqual([young]);
  expect(reuse).toBe("RunErased");
  expect((await client.usage()).runs).toBe(usage.runs + 1);
  await client.erase({ thread: young });
  await client.close();

  client = await onDay(6.5, { ...keeping, retentionDays: 30 });
  await expect.poll(() => endOf(client.status(first))).toBe("RunNotFound");
  await client.close();
});

withDatabase("retention leaves a settled root that has a live Run below it", async () => {
  const [storage, url] = [memoryStorage(), (await createTestDatabase())!];
  await using client = await open(storage, url, { retentionDays: 1e-6 });
  const middle = { ...PARENT, name: "child", description: "Passes it on." };
  const { runId, waits } = await client.ask({ ...PARENT, subagents: [middle] }, "Go.").catch((error) => error);
  // A corrupt child passes no stop on to the one below it.
  const childId = waits.find(({ kind }) => kind === "child").childRunId;
  const last = (await storage.read(childId, 0)).commits.at(-1)!;
  await storage.append({ tenant: "local", runId: childId }, last.position, Buffer.from("not a Commit"));
  await client.interrupt(runId);
  await collect(client.stream(runId));

  for (const input of ["one look", "and the next"]) {
    const later = await client.dispatch(await client.publish(PLAIN), { input });
    await expect.poll(() => endOf(client.status(later.runId))).toBe("RunErased");
  }
  expect(await endOf(client.status(runId))).toBe("ok");
  await client.interrupt(waits[0].runId);
  await expect.poll(() => endOf(client.status(runId))).toBe("RunErased");
});
