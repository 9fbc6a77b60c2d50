import { describe, expect, test } from "vitest";
import { connect } from "../../sdk/index.js";
import { calls, sharedDeployment, TENANT, WIRINGS } from "../harness/index.js";
import { approve, endOf, parked } from "./observe.js";
import { endsOfEveryMethod, forEveryMethod, type Method } from "./raw-gateway.js";
import { Viewer } from "./viewer.js";

const DONE = { text: "Done." };
const ALL = ["read", "run", "approve"] as ("read" | "run" | "approve")[];
const NEVER: Method[] = [
  "publish",
  "validate",
  "erase",
  "serveTools",
  "createKey",
  "listKeys",
  "revokeKey",
  "createToken",
  "createSubscriber",
  "listSubscribers",
  "removeSubscriber",
  "signIn",
  "signOut",
];
const WRITES: Method[] = ["dispatch", "ask", "resume", "send", "interrupt"];

describe.each(WIRINGS)("Thread tokens on %s", (wiring) => {
  const runnel = sharedDeployment(wiring);
  const tokenFor = async (runId: string, options = {}) => (await runnel.client.createToken(runId, options)).token;
  const browserFor = async (runId: string, options = {}) => runnel.connect({ key: await tokenFor(runId, options) });
  const allBut = (denied: Method[]) => forEveryMethod((method) => (denied.includes(method) ? "AccessDenied" : "ok"));

  test("a token only reads unless it is given more, and can never publish or make keys or tokens", async () => {
    expect(await endsOfEveryMethod(runnel, tokenFor)).toEqual(allBut([...NEVER, ...WRITES]));
    expect(await endsOfEveryMethod(runnel, (runId) => tokenFor(runId, { permissions: ALL }))).toEqual(allBut(NEVER));
  });

  test("no method reaches another Thread of the same tenant and principal", async () => {
    const { runId } = await runnel.agent(DONE).run();
    const token = await tokenFor(runId, { permissions: ALL });
    expect(await endsOfEveryMethod(runnel, async () => token)).toEqual(
      forEveryMethod((method) => (method === "list" || method === "usage" ? "ok" : "AccessDenied")),
    );
    await using narrow = connect(runnel.address, { key: token });
    expect(await narrow.usage()).toMatchObject({ runs: 1 });
  });

  test("a token reaches the earlier and later Runs of its Thread, and lists no others", async () => {
    const agent = runnel.agent(DONE);
    const [first, stranger] = [await agent.run(), await agent.run()];
    const second = await agent.run({ continues: first.runId });
    const browser = await browserFor(second.runId, { permissions: ALL });
    const third = await runnel.run((await browser.send(second.runId, "More.", { queue: "nextRun" })).runId).settled();
    const runIds = [first, second, third].map(({ runId }) => runId);

    for (const runId of runIds) expect((await browser.answer(runId)).text).toBe("Done.");
    expect((await browser.thread(third.runId)).runIds).toEqual(runIds);
    expect((await browser.list()).runs.map(({ runId }) => runId).sort()).toEqual(runIds.toSorted());
    expect(JSON.stringify(await browser.list({ threadId: stranger.runId }))).not.toContain(stranger.runId);
  });

  test("a token acts as its Run's principal, under its labels and Version, and as nothing else", async () => {
    const scope = { tenant: TENANT, principal: "u1", labels: { plan: "free" } };
    const agent = runnel.agent([calls("destructive"), DONE], { tools: ["destructive"] });
    const run = await agent.dispatch({ scope, idempotencyKey: "the backend's" });
    const browser = await browserFor(run.id, { permissions: ALL });
    await approve(browser, run);
    expect((await run.settled()).waits).toMatchObject([{ principal: "u1" }]);

    const [version, continues] = [await agent.publish(), run.id];
    const next = await browser.dispatch(version, {
      continues,
      idempotencyKey: "the backend's",
      scope: { labels: { plan: "gold" } },
    });
    expect(next.created).toBe(true);
    expect((await browser.status(next.runId)).scope).toEqual(scope);
    for (const call of [
      () => browser.dispatch(version),
      async () => browser.dispatch(await runnel.agent(DONE).publish(), { continues }),
      () => browser.ask(agent.spec, "Go.", { continues }),
      () => browser.interrupt(run.id, { scope: { principal: "u2" } }),
      () => browser.status(run.id, { scope: { tenant: "other" } }),
    ]) {
      expect(await endOf(call()), String(call)).toBe("AccessDenied");
    }
  });

  test("a token holds no more than the key that made it, lasts a day at most, and ends with that key", async () => {
    const { runId } = await runnel.agent(DONE).run();
    const key = await runnel.client.createKey({ tenant: TENANT });
    const backend = runnel.connect({ key: key.secret });
    expect(await endOf(backend.createToken(runId, { permissions: ["approve"] }))).toBe("AccessDenied");
    for (const asked of [{ permissions: ["admin"] }, { ttlSeconds: 0 }, { ttlSeconds: -1 }, { ttlSeconds: 86_401 }])
      expect(await endOf(runnel.client.createToken(runId, asked as any))).toBe("InvalidArgument");

    const askedMs = Date.now();
    const { token, expireTime } = await backend.createToken(runId);
    expect(Date.parse(expireTime) - 15 * 60_000).toSatisfy((madeMs) => madeMs >= askedMs && madeMs <= Date.now());
    const browser = runnel.connect({ key: token });
    expect(await endOf(browser.status(runId))).toBe("ok");
    await runnel.client.revokeKey(key.id);
    expect(await endOf(browser.status(runId))).toBe("Unauthenticated");
  });

  test("an expired token is refused, and its open stream ends", async () => {
    const run = await runnel.agent(calls("destructive"), { tools: ["destructive"] }).dispatch();
    const [wait] = await parked(run);
    const { token, expireTime } = await runnel.client.createToken(run.id, { permissions: ALL, ttlSeconds: 1.5 });
    const browser = runnel.connect({ key: token });
    const viewer = new Viewer(browser, run.id);
    await expect(viewer.ended).rejects.toMatchObject({
      name: "Unauthenticated",
      message: expect.stringContaining("expired"),
    });
    expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(expireTime));
    expect(await endOf(browser.resume(run.id, { waitId: wait.id, approved: true }))).toBe("Unauthenticated");
  });

  test("a token that has been changed in any way is refused", async () => {
    const agent = runnel.agent(DONE);
    const [own, other] = [await agent.run(), await agent.run()];
    const token = await tokenFor(own.runId);
    const [body, signature] = token.slice("rnt_".length).split(".");
    const claims = JSON.parse(Buffer.from(body, "base64url").toString());
    const edited = (change: object) =>
      `rnt_${Buffer.from(JSON.stringify({ ...claims, ...change })).toString("base64url")}.${signature}`;
    const endWith = (key: string) => endOf(runnel.connect({ key }).list());
    expect(await endWith(edited({}))).toBe("ok");
    for (const changed of [
      edited({ threadId: other.runId }),
      edited({ threadId: "" }),
      edited({ tenant: "" }),
      edited({ permissions: ["read", "admin"] }),
      edited({ expireMs: claims.expireMs + 1 }),
      `rnt_${body}.${(await tokenFor(other.runId)).split(".")[1]}`,
      `rnt_${body}`,
      `rnt_${body}.`,
      `${token}.`,
      token.slice(0, -1),
      "rnt_",
      claims.keyId,
    ]) {
      expect(await endWith(changed), changed).toBe("Unauthenticated");
    }
  });
});
