import { expect, onTestFinished, test, vi } from "vitest";
import { SchedulerServiceDefinition as Scheduler } from "../../gen/runnel/internal/v1/scheduler.js";
import { Network } from "../../test/chaos/network.js";
import { freePort } from "../../test/harness/program.js";
import { gate, never, until } from "../../test/harness/waiting.js";
import { createLogger } from "../logger.js";
import { Replicas } from "./replicas.js";
import { RpcServer } from "./server.js";

const dns = vi.hoisted(() => ({ addresses: [] as string[] }));
vi.mock("node:dns/promises", () => ({ lookup: async () => dns.addresses.map((address) => ({ address, family: 4 })) }));

const SLOTS = Array.from({ length: 64 }, (_, slot) => String(slot));

/** It answers `explain` with its name. */
async function replica(name: string, host = "127.0.0.1", port = 0) {
  const server = new RpcServer(createLogger("silent"));
  onTestFinished(() => server.close());
  const state = { active: true, hold: undefined as Promise<unknown> | undefined, calls: 0 };
  const explain = async () => (state.calls++, await state.hold, { reason: name });
  const methods = Object.keys(Scheduler.methods).map((method) => [method, explain]);
  server.add(Scheduler, Object.fromEntries(methods));
  server.health.add(Scheduler.fullName, () => state.active);
  const address = await server.listen(host, port);
  server.serve();
  return { server, address, state };
}

function caller(list: string) {
  const replicas = new Replicas("it", list, { key: "key", tls: false, healthService: Scheduler.fullName });
  onTestFinished(() => replicas.close());
  const service = replicas.service(Scheduler, { slotOf: ({ runId }: any) => Number(runId) });
  const ask = async (slot = "0") => (await service.explain({ runId: slot })).reason;
  const all = () => Promise.all(SLOTS.map((slot) => ask(slot).catch(({ name }) => name)));
  return {
    ask,
    all,
    reaches: (...names: string[]) => expect.poll(async () => new Set(await all())).toEqual(new Set(names)),
  };
}

test("callers agree on a replica for each slot, and only a dead one's slots move", async () => {
  const [a, b, c] = await Promise.all(["a", "b", "c"].map((name) => replica(name)));
  const [one, other] = [
    [a, b, c],
    [c, b, a],
  ].map((order) => caller(order.map(({ address }) => address).join(", ")));
  await Promise.all([one.reaches("a", "b", "c"), other.reaches("a", "b", "c")]);
  const before = await one.all();
  expect(await other.all()).toEqual(before);
  b.server.close();
  await one.reaches("a", "c");
  expect((await one.all()).filter((_, slot) => before[slot] !== "b")).toEqual(before.filter((name) => name !== "b"));
});

test("not even the first call goes to a replica that is dead or standing by", async () => {
  const [standby, active] = [await replica("standby"), await replica("active")];
  standby.state.active = false;
  standby.server.health.update();
  const { all, reaches } = caller(`127.0.0.1:${await freePort()},${standby.address},${active.address}`);
  expect(new Set(await all())).toEqual(new Set(["active"]));
  [standby.state.active, active.state.active] = [true, false];
  await reaches("standby");
});

test("a call to a replica that has gone silent ends as Unavailable, and the next goes to another", async () => {
  const network = new Network();
  onTestFinished(() => network.close());
  const [a, b] = [await replica("a"), await replica("b")];
  const port = await network.link("caller", "a", Number(a.address.split(":")[1]));
  const { ask, all, reaches } = caller(`127.0.0.1:${port},${b.address}`);
  await reaches("a", "b");
  const slot = SLOTS[(await all()).indexOf("a")];
  network.cut((from) => from === "a");
  await expect(ask(slot)).rejects.toMatchObject({ name: "Unavailable" });
  expect(await ask(slot)).toBe("b");
});

test.runIf(process.platform === "linux")("every address of a name is a replica, as they come and go", async () => {
  const port = await freePort();
  const [a] = await Promise.all(["a", "b", "c"].map((name, index) => replica(name, `127.0.0.${index + 1}`, port)));
  dns.addresses = ["127.0.0.1", "127.0.0.2"];
  const { reaches } = caller(`log.test:${port}`);
  await reaches("a", "b");
  dns.addresses = ["127.0.0.2", "127.0.0.3"];
  a.server.close();
  await reaches("b", "c");
});

test("a server that drains loses its callers, answers the call that it has, and waits no longer than told", async () => {
  const [a, b] = [await replica("a"), await replica("b")];
  const { ask, all, reaches } = caller(`${a.address},${b.address}`);
  await reaches("a", "b");
  const slot = SLOTS[(await all()).indexOf("a")];
  const held = async ({ state }, hold) => {
    const { calls } = Object.assign(state, { hold });
    const answer = ask(slot).catch(({ name }) => name);
    await until(() => state.calls > calls);
    state.hold = undefined;
    return { answer };
  };
  const finish = gate();
  const slow = await held(a, finish);
  const drained = a.server.drain(30_000).then(() => a.server.close());
  await reaches("b");
  finish.open();
  expect(await slow.answer).toBe("a");
  await drained;

  const stuck = await held(b, never);
  await b.server.drain(50);
  b.server.close();
  expect(await stuck.answer).toBe("Unavailable");
});
