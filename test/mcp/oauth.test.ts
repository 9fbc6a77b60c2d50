import { expect, onTestFinished, test, vi } from "vitest";
import { AccessDenied, InvalidArgument, mcpTools, RunWaiting, WaitNotFound } from "../../sdk/index.js";
import { Log } from "../../services/log/service.js";
import { Run, until } from "../harness/index.js";
import { site } from "../outbound/site.js";
import { CLIENT_SECRETS, guardedServer, PLANTED, REDIRECT_URL } from "./servers.js";
import { endOf, stage, waitOf } from "./stage.js";

const ann = { tenant: "acme", principal: "ann" };
const CLIENT = { clientId: "runnel", clientSecret: { secret: "crm" } };
const like = (text: string) => expect.stringContaining(text);

async function guarded(values: Record<string, string> = CLIENT_SECRETS) {
  const server = await guardedServer();
  const secrets = { get: (_: string, { tenant }: any) => ({ value: values[tenant]!, hosts: [server.origin] }) };
  const staged = await stage({ http: { allow: [server.host] }, secrets });
  onTestFinished(() => staged.client.close().then(server.close));
  const entry = { url: server.url, oauth: { redirectUrl: REDIRECT_URL } };
  async function signedIn(scope = ann) {
    const run = await staged.start(entry, [], scope);
    await staged.client.signIn(server.follow((await waitOf(run)).url!, scope.principal), { scope });
    await run.settled();
  }
  return { server, entry, signedIn, ...staged };
}

test("two tenants on one URL, with one secret's name, never see each other's token or tools", async () => {
  const { server, run, offered } = await guarded();
  const entry = { url: server.url, oauth: CLIENT };
  for (const [tenant, other] of ["acme globex", "globex acme", "acme globex"].map((pair) => pair.split(" "))) {
    const from = server.seen.length;
    const { results } = await run(entry, [`crm__of_${tenant}`, `crm__of_${other}`], { tenant });
    expect(results).toEqual([`ok: This is ${tenant}.`, like("rejected")]);
    expect(offered().filter((name) => name.startsWith("crm__of_"))).toEqual([`crm__of_${tenant}`]);
    const tokens = server.seen
      .slice(from)
      .flatMap(({ headers }) => /^Bearer (.+)/.exec(headers.authorization!)?.[1] ?? []);
    expect(new Set(tokens.map((token) => server.access.get(token)!.user))).toEqual(new Set([tenant]));
  }
  expect(server.grants).toEqual(["client_credentials", "client_credentials"]);
  expect((await run(entry, [], { tenant: "third" })).failure?.message).toContain("no secret named crm");
});

test("one sign-in wakes all of a person's Runs, and nobody else's", async () => {
  const { server, entry, start, client, model } = await guarded();
  const runs = await Promise.all([1, 2, 3].map(() => start(entry, ["crm__of_ann"], ann)));
  const bobs = await start(entry, [], { ...ann, principal: "bob" });
  const waits = await Promise.all(runs.map(waitOf));
  expect(waits).toMatchObject(Array(3).fill({ kind: "sign_in", event: "sign-in:crm", url: waits[0]!.url }));
  expect([(await waitOf(bobs)).url === waits[0]!.url, model.requests]).toEqual([false, []]);
  const spec = { name: "a", model: "fake", tools: [{ kind: "mcp" as const, name: "crm", ...entry }] };
  await expect(client.ask(spec, "[]", { scope: ann })).rejects.toThrow(RunWaiting);

  const back = server.follow(waits[0]!.url!, "ann");
  for (const scope of [
    { ...ann, principal: "bob" },
    { ...ann, tenant: "globex" },
  ])
    await expect(client.signIn(back, { scope })).rejects.toThrow(WaitNotFound);
  await expect(client.signIn(REDIRECT_URL, { scope: ann })).rejects.toThrow(InvalidArgument);
  await expect(client.signIn(`${back}&error=access_denied`, { scope: ann })).rejects.toThrow(AccessDenied);
  await expect(client.resume(runs[0]!.id, { waitId: waits[0]!.id, approved: true, scope: ann })).rejects.toThrow(
    "signIn",
  );

  expect((await client.signIn(back, { scope: ann })).runIds).toEqual(expect.arrayContaining(runs.map(({ id }) => id)));
  for (const run of runs) expect((await endOf(run)).results).toEqual(["ok: This is ann."]);
  expect(await client.signIn(back, { scope: ann })).toEqual({ runIds: [] });
  expect([server.grants, (await bobs.status()).lifecycle]).toEqual([["authorization_code"], "waiting"]);
});

test("a child workflow's sign-in shows on its root, and its Step then runs", async () => {
  const { server, entry, client } = await guarded();
  const tools = [mcpTools("crm", entry)];
  const inner = { kind: "workflow", name: "inner", tools, steps: [{ kind: "tool", id: "who", tool: "crm__of_ann" }] };
  const outer = { kind: "workflow", name: "outer", steps: [{ kind: "workflow", id: "inner", workflow: inner }] };
  const { runId } = await client.dispatch(await client.publish(outer as any), { input: {}, scope: ann });
  const run = new Run(client, runId, ann);
  const { url } = await until(async () => (await run.status()).waits.find(({ kind }) => kind === "sign_in"));
  await client.signIn(server.follow(url!, "ann"), { scope: ann });
  await run.settled();
  expect((await client.answer(runId, { scope: ann })).output).toBe("This is ann.");
  expect(JSON.stringify(await client.trace(runId, { scope: ann }))).toContain("crm__of_ann");
});

test("a sign-in that is done before its Wait has been stored still wakes the Run", async () => {
  const { server, entry, start, client } = await guarded();
  const back = server.follow((await waitOf(await start(entry, [], ann))).url!, "ann");
  const { append } = Log.prototype;
  const slow = vi.spyOn(Log.prototype, "append").mockImplementation(async function (this: Log, request) {
    if (request.records.some(({ body }) => body?.$case === "waitOpened")) {
      slow.mockRestore();
      await client.signIn(back, { scope: ann });
    }
    return append.call(this, request);
  });
  const late = await start(entry, ["crm__of_ann"], ann);
  expect((await endOf(late)).results).toEqual(["ok: This is ann."]);
  expect(await late.records("event_received")).toHaveLength(1);
});

test("a token is refreshed, also after an outage, and a grant that has ended asks for a new sign-in", async () => {
  const { server, entry, signedIn, run, start, client } = await guarded();
  await signedIn();
  server.access.clear();
  server.tokensDown = true;
  const outage = await start(entry, ["crm__of_ann"], ann);
  await expect.poll(() => server.seen.filter(({ url }) => url === "/token").length).toBeGreaterThan(1);
  server.tokensDown = false;
  expect(JSON.stringify([await outage.settled(), await outage.records()])).not.toMatch(/planted-|sign_in/);
  expect((await run(entry, ["crm__of_ann"], ann)).results).toEqual(["ok: This is ann."]);
  expect(server.grants).toEqual(["authorization_code", "refresh_token"]);

  server.access.clear();
  server.refresh.clear();
  const ended = await start(entry, ["crm__of_ann", "crm__of_ann"], ann);
  const first = await waitOf(ended);
  const stale = server.follow(first.url!, "ann");
  server.codes.clear();
  await client.signIn(stale, { scope: ann });
  const second = await ended.record("wait_opened", ({ url }) => url !== first.url);
  await client.signIn(server.follow(second.url, "ann"), { scope: ann });
  expect((await endOf(ended)).results.at(-1)).toBe("ok: This is ann.");
});

test("a call that needs a wider scope asks for it, and signing out forgets the tokens", async () => {
  const { server, entry, signedIn, start, client } = await guarded();
  await signedIn();
  const run = await start(entry, ["crm__admin", "crm__admin"], ann);
  const { url } = await waitOf(run);
  expect(new URL(url!).searchParams.get("scope")).toBe("admin");
  await client.signIn(server.follow(url!, "ann"), { scope: ann });
  expect((await endOf(run)).results).toEqual([like("A person has to sign in first"), "ok: Done."]);

  await client.signOut({ scope: ann });
  await expect
    .poll(async () => {
      const next = await start(entry, ["crm__of_ann"], ann);
      return next.record("wait_opened").catch(() => undefined);
    })
    .toMatchObject({ kind: "sign_in" });
});

test.each([
  [
    false,
    { terminalState: "failed", failure: { message: "The tools of crm cannot be had: The sign-in was declined." } },
  ],
  [true, { terminalState: "completed" }],
])("a sign-in can be declined (optional: %s)", async (optional, end) => {
  const { entry, start, client } = await guarded();
  const run = await start({ ...entry, optional }, [], ann);
  await client.resume(run.id, { waitId: (await waitOf(run)).id, approved: false, scope: ann });
  expect(await endOf(run)).toMatchObject(end);
});

test("a server cannot steer a secret, a request or a person elsewhere, and its refusals quote no secret", async () => {
  const { server, entry, run } = await guarded({ ...CLIENT_SECRETS, wrong: `${PLANTED}not-the-one` });
  await using elsewhere = await site();
  const reasonOf = async (oauth: object, tenant: string) =>
    (await run({ url: server.url, oauth }, [], { tenant })).failure?.message;
  const refused = await reasonOf(CLIENT, "wrong");
  expect(refused).toMatch(/crm.*redacted/);
  expect(refused).not.toContain(PLANTED);

  server.metadata = { token_endpoint: `${elsewhere.url}/token` };
  expect(await reasonOf(CLIENT, "acme")).toContain("may not be sent to");
  server.metadata = { registration_endpoint: `${elsewhere.url}/register` };
  expect(await reasonOf(entry.oauth, "acme")).toContain("not a public address");
  server.metadata = { authorization_endpoint: "http://phishing.example/" };
  expect(await reasonOf(entry.oauth, "globex")).toContain("not an https URL");
  expect(elsewhere.seen).toEqual([]);
});
