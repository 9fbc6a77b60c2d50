import { randomUUID } from "node:crypto";
import { describe, expect, onTestFinished, test } from "vitest";
import { LogServiceDefinition } from "../../gen/runnel/internal/v1/log.js";
import { ProjectionsServiceDefinition } from "../../gen/runnel/internal/v1/projections.js";
import { SchedulerServiceDefinition } from "../../gen/runnel/internal/v1/scheduler.js";
import { RunnelServiceDefinition } from "../../gen/runnel/v1/runnel.js";
import { RpcClient } from "../../platform/rpc/client.js";
import { overLink } from "../../platform/rpc/link-client.js";
import { AccessDenied, InvalidArgument, VersionNotFound } from "../../sdk/index.js";
import { calls, collect, deploy, gate, sharedDeployment, until, WIRINGS } from "../harness/index.js";

const DONE = { text: "Done." };
const ALL = ["read", "run", "approve", "admin"];

function rpcTo(address, key) {
  const rpc = new RpcClient("the service", address, key);
  onTestFinished(() => rpc.close());
  return rpc;
}

/** How each method of a service ends: its error's name, or "allowed". */
async function outcomesOf(definition, service, requests) {
  const outcomes = {};
  for (const [name, { requestType, requestStream, responseStream }] of Object.entries(definition.methods)) {
    if (requests && !requests[name]) continue;
    const request = requestType.create(requests?.[name]);
    const twoWay = (resolve, reject) =>
      service[name]({ send: resolve, close: reject }).send(
        requestType.create({
          notes: [{ note: { $case: "hello", value: { executor: "x" } } }, { note: { $case: "beat", value: 1 } }],
        }),
      );
    const call = requestStream
      ? new Promise(twoWay)
      : responseStream
        ? service[name](request).next()
        : service[name](request);
    outcomes[name] = await call.then(
      () => "allowed",
      (error) => (expect(JSON.stringify([error.message, error.details])).not.toContain("owner"), error.name),
    );
  }
  return outcomes;
}

const each = (methods, outcome) => Object.fromEntries(Object.keys(methods).map((name) => [name, outcome]));

/** A well-formed request for each public method that names a Run. */
function requestsFor(runId, version, blob) {
  const onRun = Object.entries(RunnelServiceDefinition.methods).filter(([, m]) => "runId" in m.requestType.create());
  return {
    ...Object.fromEntries(onRun.map(([name]) => [name, { runId, waitId: `${runId}:w5`, approved: true }])),
    dispatch: { version, continues: runId },
    ask: { dispatch: { version, continues: runId } },
    fetch: { request: blob ? { $case: "record", value: { runId, blob } } : { $case: "report", value: { runId } } },
  };
}

describe.each(WIRINGS)("%s", (wiring) => {
  const runnel = sharedDeployment(wiring);
  const keyOf = async (tenant, permissions = ALL) => (await runnel.client.createKey({ tenant, permissions })).secret;
  const publicCalls = (key, requests) =>
    outcomesOf(RunnelServiceDefinition, rpcTo(runnel.address, key).service(RunnelServiceDefinition), requests);

  test("another tenant's Run is AccessDenied on every method, without naming its owner", async () => {
    const agent = runnel.agent(calls("destructive"), { tools: ["destructive"] });
    const run = await agent.dispatch({ scope: { tenant: "owner" }, input: "x".repeat(300_000) });
    const { headSeq } = await run.reaches("waiting");
    const gateway = rpcTo(runnel.address, runnel.key).service(RunnelServiceDefinition);
    const [{ blob }] = (await gateway.records({ runId: run.id, after: 0 })).records;
    const key = await keyOf("stranger");
    for (const requests of [undefined, blob].map((blob) => requestsFor(run.id, "", blob))) {
      requests.dispatch.version = requests.ask.dispatch.version = await agent.publish();
      expect(await publicCalls(key, requests)).toEqual(each(requests, "AccessDenied"));
    }
    await expect(runnel.client.status(run.id)).rejects.toThrow(AccessDenied);
    const stranger = runnel.connect({ key });
    await expect(stranger.status(run.id, { scope: { tenant: "owner" } })).rejects.toThrow(AccessDenied);
    await expect(stranger.list({}, { scope: { tenant: "owner" } })).rejects.toThrow(AccessDenied);
    expect((await stranger.list()).runs).toEqual([]);
    expect(await run.status()).toMatchObject({ headSeq });
  });

  test.each([randomUUID(), "", "*", "a.b >"])("the unknown Run %j is RunNotFound on every method", async (runId) => {
    const requests = requestsFor(runId, await runnel.agent(DONE).publish());
    if (!runId) for (const name of ["dispatch", "ask"]) delete requests[name];
    expect(await publicCalls(await keyOf("any"), requests)).toEqual(each(requests, "RunNotFound"));
  });

  test("no key, a wrong key and a revoked key are Unauthenticated on every method", async () => {
    const revoked = await runnel.client.createKey({ tenant: "any", permissions: ALL });
    await runnel.client.revokeKey(revoked.id);
    for (const key of [undefined, "wrong", runnel.internalKey, revoked.secret])
      expect(await publicCalls(key)).toEqual(each(RunnelServiceDefinition.methods, "Unauthenticated"));
  });

  test("every internal method refuses a caller without the right key", async () => {
    const serviceKey = (await runnel.client.createKey({ service: true })).secret;
    const tenantKey = await keyOf("any");
    const doors = [
      [LogServiceDefinition, (rpc) => overLink(LogServiceDefinition, rpc), "log"],
      [SchedulerServiceDefinition, (rpc) => rpc.service(SchedulerServiceDefinition), "scheduler"],
      [ProjectionsServiceDefinition, (rpc) => rpc.service(ProjectionsServiceDefinition), "projections"],
    ];
    for (const [definition, open, service] of doors) {
      const expectAll = async (address, key, outcome) =>
        expect(await outcomesOf(definition, open(rpcTo(address, key)))).toEqual(each(definition.methods, outcome));
      for (const key of wiring === "five processes" ? [undefined, "wrong", tenantKey, runnel.key] : [])
        await expectAll(runnel.addresses[service], key, "Unauthenticated");
      if (service === "projections") continue;
      // Executors can also join through the gateway, with a service key that has the admin permission.
      for (const key of [undefined, "wrong"]) await expectAll(runnel.address, key, "Unauthenticated");
      for (const key of [tenantKey, serviceKey]) await expectAll(runnel.address, key, "AccessDenied");
    }
  });

  test("tenants with the same idempotency key, alias and Spec share nothing", async () => {
    // The last two would be the same subject if names went into subjects as they are.
    const tenants = ["a", "A", "a.b", "a.*"];
    const runIds = [];
    for (const tenant of tenants) {
      const client = runnel.connect({ key: await keyOf(tenant) });
      await expect(client.dispatch("main")).rejects.toThrow(VersionNotFound);
      const { hash } = await client.publish(runnel.agent({ text: tenant }).spec, { alias: "main" });
      await expect(runnel.client.dispatch(hash)).rejects.toThrow(VersionNotFound);
      const { runId, created } = await client.dispatch("main", { idempotencyKey: "order-1" });
      expect([created, await collect(client.streamText(runId))]).toEqual([true, [tenant]]);
      expect((await client.list()).runs).toMatchObject([{ runId, scope: { tenant } }]);
      runIds.push(runId);
    }
    expect(new Set(runIds).size).toBe(tenants.length);
  });

  test("a service key must name a tenant to dispatch, and without one reads any Run", async () => {
    const backend = runnel.connect();
    const agent = runnel.agent(DONE);
    await expect(backend.dispatch(await agent.publish())).rejects.toThrow(InvalidArgument);
    for (const tenant of ["left", "right"]) {
      const { runId } = await agent.run({ scope: { tenant } });
      expect(await backend.status(runId)).toMatchObject({ scope: { tenant } });
    }
    expect((await backend.list({ specName: agent.spec.name })).runs).toHaveLength(2);
  });

  test("a tenant alone uses every place, and one that comes behind 5,000 Runs gets one of the next", async () => {
    const PLACES = 8;
    const runnel = await deploy(wiring, { config: { concurrency: PLACES } });
    const places = [];
    const agent = runnel.agent(() => ({ ...DONE, stall: places[places.push(gate()) - 1] }));
    await agent.publish();
    for (let batch = 0; batch < 10; batch++)
      await Promise.all(Array.from({ length: 500 }, () => agent.dispatch({ input: "A", scope: { tenant: "A" } })));
    await until(() => agent.requests.length === PLACES);
    const late = await agent.dispatch({ input: "B", scope: { tenant: "B" } });
    await until(async () => (await late.status()).queuedReason.includes("full"));
    expect(agent.requests).toHaveLength(PLACES);
    places[0].open();
    places[1].open();
    await until(() => agent.requests.length === PLACES + 2);
    expect(
      agent.requests
        .slice(PLACES)
        .map(({ messages }) => messages[0].content)
        .sort(),
    ).toEqual(["A", "B"]);
  }, 120_000);
});
