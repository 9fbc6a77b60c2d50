import fc from "fast-check";
import { expect, test } from "vitest";
import { Unavailable } from "../../core/errors.js";
import { createLogger } from "../../platform/logger.js";
import { memoryStorage } from "../../platform/storage/memory.js";
import { Client } from "../../sdk/client.js";
import { agent } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { startGateway } from "../../services/gateway/service.js";
import { Log } from "../../services/log/service.js";
import { Scheduler } from "../../services/scheduler/service.js";
import { prepareExecutor } from "../../wiring/executor.js";
import { collect, gate, until } from "../harness/index.js";
import { counted, DONE } from "./servers.js";

/** What becomes of a message: a promise holds it and all after it, and "break" loses it with its stream. */
type Fate = (link: "attach" | "relay", message: object) => "break" | Promise<unknown> | undefined | false;

const says = (message: object, kind: string) => JSON.stringify(message).includes(`"$case":"${kind}"`);

/** The services in this process, with the test standing on the scheduler's links and before the log. */
async function wired(fate: Fate, beforeAppend: (proposal: object) => unknown = () => {}, leaseMs = 30_000) {
  const [storage, logger, key] = [memoryStorage(), createLogger("silent"), "a-key-of-sixteen-characters"];
  const log = new Log(storage);
  const scheduler = new Scheduler({ storage, log, logger, leaseMs, alone: true });
  await scheduler.start();

  const duplex = (link: "attach" | "relay") => (caller) => {
    let open = true;
    const end = () =>
      void (open && ((open = false), setImmediate(() => (callee.close(), caller.close(new Unavailable("Broken."))))));
    const towards = (peer: () => any) => {
      let line: Promise<unknown> = Promise.resolve();
      const send = (message) => {
        const what = open && fate(link, message);
        if (what === "break") end();
        else if (open) line = line.then(() => what).then(() => peer().send(message));
      };
      return { send, close: end };
    };
    const callee = scheduler[link](towards(() => caller));
    return towards(() => callee);
  };
  const through = (service, own) => new Proxy(service, { get: (_, name) => own[name] ?? service[name].bind(service) });
  const linked = through(scheduler, { attach: duplex("attach"), relay: duplex("relay") });
  const append = async (proposal) => (await beforeAppend(proposal), log.append(proposal));

  const model = new FakeModel(({ messages, tools }) =>
    messages.length > 1 ? DONE : { toolCalls: [1, 2, 3].map((n) => ({ name: tools[0]!.name, arguments: { n } })) },
  );
  const gateway = await startGateway({
    storage,
    log,
    scheduler: linked,
    projections: {} as never,
    rootKey: key,
    logger,
  } as never);
  const executor = prepareExecutor([model], {})({ log: through(log, { append }), scheduler: linked, logger });
  const close = async () => (await executor.close(0), gateway.close(), await scheduler.close());
  const client = new Client({ gateway: gateway.service, key, scope: { tenant: "acme" }, patienceMs: 30_000, close });
  const dispatch = async ({ name }) =>
    (await client.dispatch(await client.publish(agent("writer").model("fake").tools(name), { context: {} }))).runId;
  const settled = async (runId) => (await collect(client.stream(runId)), (await client.report(runId)).toolCalls);
  return { client, dispatch, settled, [Symbol.asyncDispose]: () => client.close() };
}

const ONCE = { outcome: "ok", starts: 1 };

test("wherever the scheduler's links break, each write is delivered once and its result is kept", async () => {
  const breaks = fc.uniqueArray(fc.integer({ min: 1, max: 70 }), { minLength: 1, maxLength: 5 });
  const property = fc.asyncProperty(breaks, async (at) => {
    let messages = 0;
    await using runnel = await wired(() => at.includes(++messages) && "break");
    const write = counted();
    await runnel.client.serveTools([write], { capacity: 1 });
    const runIds = [await runnel.dispatch(write), await runnel.dispatch(write)];
    for (const runId of runIds) expect(await runnel.settled(runId)).toMatchObject([ONCE, ONCE, ONCE]);
    expect(write.starts).toHaveLength(6);
  });
  await fc.assert(property, { seed: 1, numRuns: Number(process.env.BREAKS ?? 25) });
});

test("a call whose server leaves while its start is being stored is taken back, and is not unknown", async () => {
  const [storing, left] = [gate(), gate()];
  await using runnel = await wired(
    () => undefined,
    (proposal) => says(proposal, "toolCallStarted") && (storing.open(), left),
  );
  const write = counted();
  const server = await runnel.client.serveTools([write]);
  const runId = await runnel.dispatch(write);
  await storing;
  await server.close();
  left.open();
  await until(async () => (await runnel.client.status(runId)).queuedReason?.includes(`the tool ${write.name}`));
  expect(await runnel.client.records(runId)).toContainEqual(expect.objectContaining({ unsent: true }));
  await runnel.client.interrupt(runId);
  expect((await runnel.settled(runId))[0]).toMatchObject({ outcome: "cancelled", starts: 0 });
  expect(write.starts).toEqual([]);
});

test("a call that an executor sends after it has lost its Lease is never delivered", async () => {
  const thawed = gate();
  await using runnel = await wired(
    (link, message) => link === "attach" && says(message, "call") && thawed,
    undefined,
    1000,
  );
  const write = counted();
  await runnel.client.serveTools([write]);
  const runId = await runnel.dispatch(write);
  await until(async () => (await runnel.client.records(runId)).some(({ type }) => type === "attempt_ended"));
  thawed.open();
  expect((await runnel.settled(runId))[0]).toMatchObject({ outcome: "unknown" });
  expect(write.starts.map(({ id }) => id)).not.toContain(`${runId}:1`);
});

test("a call that reaches its gateway after the scheduler has given up on it is never delivered", async () => {
  const thawed = gate();
  let frozen = false;
  await using runnel = await wired(
    (link, message) => link === "relay" && (frozen ||= says(message, "call")) && thawed,
    undefined,
    1000,
  );
  const write = counted();
  await runnel.client.serveTools([write]);
  const runId = await runnel.dispatch(write);
  await until(async () => (await runnel.client.records(runId)).some(({ type }) => type === "tool_call_finished"));
  thawed.open();
  expect((await runnel.settled(runId))[0]).toMatchObject({ outcome: "unknown" });
  expect(write.starts.map(({ id }) => id)).not.toContain(`${runId}:1`);
});
