import { connect } from "nats";
import { describe, expect, test } from "vitest";
import { loginWith } from "../../platform/servers/nats-accounts.js";
import { RpcClient } from "../../platform/rpc/client.js";
import { SchedulerServiceDefinition } from "../../gen/runnel/internal/v1/scheduler.js";
import type { Permission } from "../../sdk/index.js";
import { calls, collect, deploy, gate, sharedDeployment, TENANT, until, WIRINGS } from "../harness/index.js";
import { endOf, parked } from "./observe.js";
import { endsOfEveryMethod, forEveryMethod, type Method } from "./raw-gateway.js";
import { Viewer } from "./viewer.js";

const DONE = { text: "Done." };
const PERMISSIONS: Permission[] = ["read", "run", "approve", "admin"];

const NEEDS: Record<Method, Permission[]> = {
  publish: ["run"],
  validate: ["run"],
  dispatch: ["run"],
  ask: ["run", "read"],
  stream: ["read"],
  streamText: ["read"],
  watch: ["read"],
  status: ["read"],
  state: ["read"],
  answer: ["read"],
  thread: ["read"],
  report: ["read"],
  records: ["read"],
  list: ["read"],
  usage: ["read"],
  trace: ["read"],
  fetch: ["read"],
  resume: ["approve"],
  send: ["run"],
  interrupt: ["run"],
  signIn: ["approve"],
  signOut: ["approve"],
  serveTools: ["run", "read"],
  erase: ["admin"],
  createSubscriber: ["admin", "read"],
  listSubscribers: ["admin"],
  removeSubscriber: ["admin"],
  createKey: ["admin"],
  listKeys: ["admin"],
  revokeKey: ["admin"],
  createToken: ["read"],
};

describe.each(WIRINGS)("keys on %s", (wiring) => {
  const runnel = sharedDeployment(wiring);
  const keyFor = async (options: Parameters<typeof runnel.client.createKey>[0]) => {
    const key = await runnel.client.createKey(options);
    return { ...key, client: runnel.connect({ key: key.secret }) };
  };

  test("every method refuses a missing, unknown or revoked key, and a key's id", async () => {
    const { id, secret } = await keyFor({ tenant: TENANT, permissions: PERMISSIONS });
    const revoked = await keyFor({ tenant: TENANT, permissions: PERMISSIONS });
    await revoked.client.list();
    await runnel.client.revokeKey(revoked.id);
    for (const key of ["", `${secret}x`, id, revoked.secret, runnel.internalKey])
      expect(await endsOfEveryMethod(runnel, async () => key)).toEqual(forEveryMethod(() => "Unauthenticated"));
  });

  test.each([
    ...PERMISSIONS.map((one) => [[one]]),
    ...PERMISSIONS.map((one) => [PERMISSIONS.filter((each) => each !== one)]),
  ])("a key with %j can call exactly the methods that need no more", async (permissions) => {
    const { secret } = await keyFor({ tenant: TENANT, permissions });
    expect(await endsOfEveryMethod(runnel, async () => secret, permissions)).toEqual(
      forEveryMethod((method) => (NEEDS[method].every((need) => permissions.includes(need)) ? "ok" : "AccessDenied")),
    );
  });

  test("a tenant key reaches nothing of another tenant's, by any method", async () => {
    const { secret, client } = await keyFor({ tenant: "other", permissions: PERMISSIONS });
    const own: Partial<Record<Method, string>> = {
      publish: "ok",
      validate: "ok",
      signIn: "ok",
      listSubscribers: "ok",
      removeSubscriber: "ok",
      signOut: "ok",
      serveTools: "ok",
      list: "ok",
      usage: "ok",
      listKeys: "ok",
      revokeKey: "KeyNotFound",
    };
    expect(await endsOfEveryMethod(runnel, async () => secret)).toEqual(
      forEveryMethod((method) => own[method] ?? "AccessDenied"),
    );
    expect(await client.usage()).toMatchObject({ runs: 0, modelCalls: 0 });
    expect((await client.list()).runs).toEqual([]);
    expect(await endOf(client.list({ scope: { tenant: TENANT } }))).toBe("AccessDenied");
    expect((await client.listKeys()).map(({ tenant }) => tenant)).toEqual(["other"]);
  });

  test("a tenant key fixes the tenant of its Runs and Versions, and a service key must name one to dispatch", async () => {
    const [north, south, service] = await Promise.all(
      [{ tenant: "north" }, { tenant: "south" }, { service: true }].map(keyFor),
    );
    expect(north).toMatchObject({ tenant: "north", permissions: ["read", "run"] });
    const version = await north.client.publish(runnel.agent(DONE).spec, { alias: "support" });
    const { runId } = await north.client.ask(version, "Go.");
    expect((await service.client.status(runId)).scope.tenant).toBe("north");
    for (const name of [version, "support"]) expect(await endOf(south.client.dispatch(name))).toBe("VersionNotFound");

    const shared = await service.client.publish(runnel.agent(DONE).spec);
    expect(await endOf(service.client.dispatch(shared))).toBe("InvalidArgument");
    expect((await south.client.ask(shared, "Go.")).text).toBe("Done.");
  });

  test("nobody can make a key that reaches further than their own, or one to everything by omission", async () => {
    const { client } = await keyFor({ tenant: "west", permissions: ["admin", "read"] });
    for (const asked of [{ service: true }, { tenant: "east" }, { permissions: ["run"] }, { permissions: undefined }])
      expect(await endOf(client.createKey({ permissions: ["read"], ...asked } as any))).toBe("AccessDenied");
    expect(await client.createKey({ permissions: ["read"] })).toMatchObject({ tenant: "west", permissions: ["read"] });
    for (const asked of [
      {},
      { tenant: "west", service: true },
      { tenant: "west", permissions: [] },
      { tenant: "a\nb" },
    ])
      expect(await endOf(runnel.client.createKey(asked))).toBe("InvalidArgument");
    for (const id of ["", "*", "0".repeat(32)]) expect(await endOf(runnel.client.revokeKey(id))).toBe("KeyNotFound");
  });

  test("only a service key with admin reaches what executors use", async () => {
    const endWith = async (options: Parameters<typeof keyFor>[0]) => {
      const rpc = new RpcClient("the gateway", runnel.address, (await keyFor(options)).secret);
      return endOf(rpc.service(SchedulerServiceDefinition).catalog({})).finally(() => rpc.close());
    };
    expect(await endWith({ tenant: TENANT, permissions: PERMISSIONS })).toBe("AccessDenied");
    expect(await endWith({ service: true, permissions: ["read", "run", "approve"] })).toBe("AccessDenied");
    expect(await endWith({ service: true, permissions: ["admin"] })).toBe("ok");
  });

  test("revoking a key ends its streams before they show anything more", async () => {
    const [revoked, more] = [await keyFor({ tenant: TENANT }), gate()];
    async function* words() {
      yield "Open";
      await more;
      yield " secret";
    }
    const run = await runnel.agent({ text: words() }).dispatch();
    const viewer = new Viewer(revoked.client, run.id);
    await viewer.sees("Open");
    const records = revoked.client.stream(run.id, { after: (await run.status()).headSeq - 1 });
    await records.next();
    const others = [endOf(records.next()), endOf(revoked.client.streamText(run.id).next())];

    await runnel.client.revokeKey(revoked.id);
    more.open();
    expect(await Promise.all([endOf(viewer.ended), ...others])).toEqual(Array(3).fill("Unauthenticated"));
    expect(viewer.live.text).toBe("Open");
    expect((await run.settled()).terminalState).toBe("completed");
  });

  test("revoking a key ends its stream of a Run that is only waiting", async () => {
    const revoked = await keyFor({ tenant: TENANT });
    const run = await runnel.agent(calls("destructive"), { tools: ["destructive"] }).dispatch();
    await parked(run);
    const viewer = new Viewer(revoked.client, run.id);
    await until(() => viewer.events.length);
    await runnel.client.revokeKey(revoked.id);
    expect(await endOf(viewer.ended)).toBe("Unauthenticated");
  });

  test("revoking a key denies it the answer to an `ask` that is in flight", async () => {
    const [revoked, thinking] = [await keyFor({ tenant: TENANT }), gate()];
    const agent = runnel.agent({ text: "A secret.", stall: thinking });
    const asking = endOf(revoked.client.ask(agent.spec, "Go."));
    await until(() => agent.requests.length);
    await runnel.client.revokeKey(revoked.id);
    thinking.open();
    expect(await asking).toBe("Unauthenticated");
  });

  test("keys, revocations and tokens survive a restart, and no secret is stored, listed or logged", async () => {
    const runnel = await deploy(wiring);
    const [kept, revoked] = [
      await runnel.client.createKey({ name: "kept", tenant: TENANT }),
      await runnel.client.createKey({ name: "revoked", service: true }),
    ];
    const client = runnel.connect({ key: kept.secret });
    const { runId } = await client.ask(runnel.agent(DONE).spec, "Go.");
    const { token } = await client.createToken(runId);
    await runnel.client.revokeKey(revoked.id);
    const listed = await runnel.client.listKeys();
    await runnel.client.revokeKey(revoked.id);
    await runnel.programs.gateway.restart();

    const endWith = (key: string) => endOf(collect(runnel.connect({ key }).stream(runId)));
    expect(await Promise.all([kept.secret, token, revoked.secret].map(endWith))).toEqual([
      "ok",
      "ok",
      "Unauthenticated",
    ]);
    expect(await runnel.client.listKeys()).toEqual(listed);
    expect(listed.toSorted((a, b) => a.name.localeCompare(b.name))).toMatchObject([
      { id: kept.id, name: "kept", tenant: TENANT, revokeTime: null },
      { id: revoked.id, name: "revoked", tenant: null, revokeTime: expect.any(String) },
    ]);

    const everything = [await everythingIn(runnel.nats), JSON.stringify(listed), runnel.output].join();
    expect(everything).toContain(`key.${kept.id}`);
    for (const secret of [kept.secret, revoked.secret, runnel.key, token])
      expect(everything).not.toContain(secret.slice(4));
  });
});

/** The subject and bytes of every message in every stream. */
async function everythingIn({ url, token }: { url: string; token: string }): Promise<string> {
  const connection = await connect({ servers: url, ...loginWith(token) });
  const { streams } = await connection.jetstreamManager();
  const all: string[] = [];
  for await (const { config, state } of streams.list()) {
    for (let seq = state.first_seq; seq > 0 && seq <= state.last_seq; seq++) {
      const message = await streams.getMessage(config.name, { seq }).catch(unlessDeleted);
      if (message) all.push(message.subject, Buffer.from(message.data).toString("latin1"));
    }
  }
  await connection.close();
  return all.join();
}

function unlessDeleted(error: Error): undefined {
  if (error.message !== "no message found") throw error;
}
