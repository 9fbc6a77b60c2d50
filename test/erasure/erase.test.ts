import { randomUUID } from "node:crypto";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { Commit } from "../../gen/runnel/v1/record.js";
import { Grants } from "../../platform/grants.js";
import { tenantKey } from "../../platform/storage/tenant-key.js";
import { runnel as command } from "../cli/shell.js";
import { endOf, heardBy, parked } from "../control/observe.js";
import { calls, collect, gate, sharedDeployment, TENANT, until, WIRINGS } from "../harness/index.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { placesWith, rowsIn, sql } from "./scan.js";

const DONE = { text: "Done." };
const call = (name: string, input: object) => ({ toolCalls: [{ name, arguments: input }] });
const folder = await scratchFolder();
afterAll(folder.remove);

describe.each(WIRINGS)("erasure on %s", (wiring) => {
  const runnel = sharedDeployment(wiring, {
    leaseSeconds: 2,
    config: { prices: { priced: { input: 3, output: 15 } } },
    env: { RUNNEL_BLOB_STORES: wiring === "one process" ? "jetstream" : folder.path },
  });
  const places = (marker: string) => placesWith(marker, runnel, folder.path);
  const rows = WIRINGS.length > 1 ? ["rows"] : [];
  const endsOf = (runIds: string[]) => Promise.all(runIds.map((runId) => endOf(runnel.connect().status(runId))));

  async function plant(runId: string, data: Uint8Array) {
    const last = (await runnel.storage.read(runId, 0)).commits.at(-1);
    await runnel.storage.append({ tenant: TENANT, runId }, last?.position ?? 0, data);
  }

  test("a marker in a Run, a child, a blob and a memory is in no call or store, and stays so after a late executor", async () => {
    const { client } = runnel;
    const [marker, late] = [randomUUID(), gate()];
    const large = `${marker} `.repeat(10_000);
    const limits = { stopGraceSeconds: 0, finishGraceSeconds: 0 };
    const child = runnel.agent([calls("read"), calls("write"), DONE], {
      description: "Helps.",
      limits,
      tools: { read: () => large, write: () => late.then(() => `${large} late`) },
    });
    const agent = runnel.agent([call("remember", { fact: marker }), call(child.spec.name, { task: marker }), DONE], {
      model: "priced",
      limits,
      tools: ["remember", "read", "write"],
      subagents: [child.spec],
    });
    const scope = { tenant: TENANT, principal: marker, labels: { customer: marker } };
    const dispatch = { input: marker, idempotencyKey: marker, scope };
    const run = await agent.dispatch(dispatch);
    await until(() => child.effects.length === 2);
    const childId = child.effects[0].runId;
    const readers = [endOf(collect(client.stream(run.id))), endOf(collect(client.watch(childId)))];
    const usage = await client.usage({ groupBy: "specName" });
    expect(usage).toMatchObject({ runs: 2, modelCalls: 4, knownCost: "0.00021" });
    expect(await places(marker)).toEqual(["blob", "memory", "records", ...rows]);

    // Apart from the others, the executor sleeps through it all and wakes with a large result to store.
    const { executor } = runnel.programs;
    if (wiring === "five processes") executor.freeze();
    onTestFinished(() => executor.thaw());
    expect(await client.erase({ runId: run.id })).toEqual({ runs: 2 });
    expect(await places(marker)).toEqual([]);
    late.open();
    executor.thaw();
    await child.effects[1].closed;
    for (const end of await Promise.all(readers)) expect(["ok", "RunErased"]).toContain(end);

    for (const runId of [run.id, childId]) {
      for (const name of [
        "status",
        "state",
        "answer",
        "thread",
        "report",
        "trace",
        "records",
        "interrupt",
        "createToken",
      ])
        expect(await endOf(client[name](runId)), name).toBe("RunErased");
      for (const name of ["stream", "streamText", "watch"])
        expect(await endOf(collect(client[name](runId))), name).toBe("RunErased");
      expect(await endOf(client.send(runId, large, { queue: "nextRun" }))).toBe("RunErased");
      expect(await endOf(client.resume(runId, { event: "late" }))).toBe("RunErased");
      expect(await endOf(agent.dispatch({ continues: runId, scope }))).toBe("RunErased");
      expect(await endOf(client.status(runId, { scope: { tenant: "other" } }))).toBe("AccessDenied");
    }
    expect(await endOf(agent.dispatch({ ...dispatch, input: large }))).toBe("RunErased");
    expect(await client.erase({ runId: run.id })).toEqual({ runs: 0 });
    expect((await client.list()).runs).toEqual([]);
    expect(await client.usage({ groupBy: "specName" })).toEqual(usage);

    const next = runnel.agent(DONE, { tools: ["remember"] });
    const { runId } = await next.run({ scope: { tenant: TENANT, principal: marker } });
    expect(next.requests[0].raw).not.toContain(marker);
    await client.erase({ runId });
    expect(await places(marker)).toEqual([]);
    expect(runnel.output).not.toContain(marker);
    expect(runnel.output).not.toMatch(/"level":(50|"error")/);
  });

  test("a write that is under way finishes first, and the Run is erased though the caller has left", async () => {
    const written = gate();
    const agent = runnel.agent([calls("write"), DONE], { tools: { write: () => written } });
    const run = await agent.dispatch();
    await until(() => agent.effects.length);
    const caller = new AbortController();
    const erasing = endOf(runnel.client.erase({ runId: run.id }, { signal: caller.signal }));
    await run.reaches("stopping");
    caller.abort();
    expect(await erasing).not.toBe("ok");
    written.open();
    await expect.poll(() => endOf(run.status())).toBe("RunErased");
    expect(agent.requests).toHaveLength(1);
  });

  test("a child cannot be erased alone, nor a Run that is unknown or another tenant's", async () => {
    const child = runnel.agent(DONE, { description: "Helps." });
    const agent = runnel.agent([call(child.spec.name, { task: "Help." }), DONE], { subagents: [child.spec] });
    const { runId, waits } = await agent.run();
    const { client } = runnel;
    await expect(client.erase({ runId: waits[0].childRunId })).rejects.toMatchObject({
      name: "InvalidArgument",
      message: expect.stringContaining(runId),
    });
    expect(await endOf(client.erase({ runId: randomUUID() }))).toBe("RunNotFound");
    for (const subject of [{}, { tenant: "" }, { runId, tenant: TENANT }, { threadId: runId }, { runId: undefined }])
      expect(await endOf(client.erase(subject as any))).toBe("InvalidArgument");
    const stranger = runnel.connect({ key: (await client.createKey({ tenant: "b", permissions: ["admin"] })).secret });
    for (const subject of [{ runId }, { thread: runId }, { tenant: TENANT }])
      expect(await endOf(stranger.erase(subject))).toBe("AccessDenied");
    expect(await endsOf([runId, waits[0].childRunId])).toEqual(["ok", "ok"]);
  });

  test("a Thread goes on without an erased Run, and is erased with every branch", async () => {
    const agent = runnel.agent(DONE);
    const say = async (input: string, continues?: string) => (await agent.run({ input, continues })).runId;
    const one = await say("one");
    const two = await say("two", one);
    const [three, branch, apart] = [await say("three", two), await say("branch", one), await say("apart")];
    await runnel.client.erase({ runId: two });
    const four = await say("four", three);
    expect(heardBy(agent)).toEqual(["one", "three", "four"]);
    expect((await runnel.client.thread(four)).runIds).toEqual([one, three, four]);

    const waiting = await runnel.agent(calls("destructive"), { tools: ["destructive"] }).dispatch({ continues: four });
    await parked(waiting);
    const queued = await agent.dispatch({ continues: waiting.id });
    const env = { RUNNEL_ADDRESS: runnel.address, RUNNEL_KEY: runnel.key };
    expect(JSON.parse((await command(["erase", "thread", two], { env })).stdout)).toEqual({ runs: 6 });
    expect(await endsOf([one, three, four, branch, waiting.id, queued.id])).toEqual(Array(6).fill("RunErased"));
    expect(await endsOf([apart])).toEqual(["ok"]);
  });

  test("a tenant loses its Runs, memory, MCP tokens, Versions and aliases, and can begin again", async () => {
    const [marker, tenant] = [randomUUID(), "Müller & Co"];
    const { secret } = await runnel.client.createKey({ tenant, permissions: ["read", "run", "admin"] });
    const own = runnel.connect({ key: secret });
    const { spec } = runnel.agent([call("remember", { fact: marker }), DONE], {
      instructions: marker,
      tools: ["remember"],
    });
    const version = await own.publish(spec, { alias: "shop" });
    const scope = { tenant, principal: marker };
    const { runId } = await own.ask(version, marker.repeat(8000), { scope });
    const [grants, grant] = [new Grants(runnel.storage), { ...scope, server: "crm" }];
    await grants.lock(grant, "test");
    await grants.write(grant, "test", JSON.stringify({ token: marker }));
    const bystander = await runnel.agent(DONE).run();
    await own.dispatch(version, { scope });
    expect(await places(marker)).toEqual(expect.arrayContaining(["blob", "mcp", "memory", "records", "version"]));

    expect(await own.erase({ tenant })).toEqual({ runs: 2 });
    expect(await places(marker)).toEqual([]);
    for (const name of [version, "shop"]) expect(await endOf(own.dispatch(name))).toBe("VersionNotFound");
    expect(await endsOf([runId, bystander.runId])).toEqual(["RunErased", "ok"]);
    await own.publish(spec);
    expect(await places(marker)).toEqual(["version"]);
    expect((await own.ask(version, "Again.", { scope })).text).toBe("Done.");
  });

  test("a Run that is admitted as its tenant's Versions go is erased too", async () => {
    const tenant = "leaving";
    const { secret } = await runnel.client.createKey({ tenant, permissions: ["read", "run", "admin"] });
    const own = runnel.connect({ key: secret });
    const version = await own.publish(runnel.agent(DONE).spec);
    await own.ask(version, "Hello.");
    const erasing = own.erase({ tenant });
    await until(async () => (await runnel.storage.keys(`version.${tenantKey(tenant)}`)).length === 0);
    // The gateway trusts its copy of the Version for a moment longer.
    expect(["ok", "VersionNotFound", "RunErased"]).toContain(await endOf(own.dispatch(version, { input: "Late." })));
    await erasing;
    expect((await own.list()).runs).toEqual([]);
  });

  test("a corrupt log is erased with its children, and so is one with no Commit at all", async () => {
    const marker = randomUUID();
    const child = runnel.agent(calls("destructive"), { description: "Helps.", tools: ["destructive"] });
    const agent = runnel.agent([call("remember", { fact: marker }), call(child.spec.name, { task: marker })], {
      tools: ["remember", "destructive"],
      subagents: [child.spec],
    });
    const run = await agent.dispatch({ scope: { tenant: TENANT, principal: "ada" } });
    await run.record("descendant_waiting");
    const usage = await runnel.client.usage();
    await plant(run.id, Buffer.from(`not a Commit: ${marker}`));
    expect(await endOf(run.status())).toBe("CorruptLog");
    expect(await runnel.connect().erase({ runId: run.id })).toEqual({ runs: 2 });
    expect(await runnel.client.usage()).toEqual(usage);

    const junk = randomUUID();
    await plant(junk, Buffer.from(`not a Commit: ${marker}`));
    expect(await endOf(runnel.connect().erase({ runId: junk }))).toBe("InvalidArgument");
    expect(await endOf(runnel.client.erase({ runId: junk }, { scope: { tenant: "other" } }))).toBe("AccessDenied");
    expect(await runnel.client.erase({ thread: junk })).toEqual({ runs: 1 });
    expect(await endsOf([run.id, junk])).toEqual(["RunErased", "RunErased"]);
    expect(await places(marker)).toEqual([]);
    const { commits } = await runnel.storage.read(run.id, 0);
    expect(commits.map(({ data }) => Commit.decode(data))).toMatchObject([
      { scope: { principal: "" }, records: [{ body: { $case: "runErased", value: { spending: { modelCalls: 2 } } } }] },
    ]);
  });

  test.runIf(rows.length)(
    "a rebuild beside running projections, and a dropped database, give the same rows",
    async () => {
      const url = runnel.databaseUrl!;
      const rebuild = () => command(["projections", "rebuild"], { env: runnel.env });
      const agent = runnel.agent(DONE);
      let [busy, count] = [true, (await runnel.client.usage()).runs];
      const load = (async () => {
        while (busy) {
          await agent.run();
          expect((await runnel.client.usage()).runs).toBe(++count);
        }
      })();
      expect(await rebuild().finally(() => (busy = false))).toMatchObject({ exit: 0 });
      await load;
      const before = await rowsIn(url);
      expect(before.filter((row) => row.startsWith("runnel_erased")).length).toBeGreaterThan(10);

      await sql(url, "update runnel_runs set input = 0; delete from runnel_erased");
      await rebuild();
      expect(await rowsIn(url)).toEqual(before);
      await sql(url, "drop schema public cascade; create schema public");
      expect((await runnel.client.usage()).runs).toBe(count);
      expect(await rowsIn(url)).toEqual(before);
    },
  );
});
