import { appendFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { AccessDenied, InvalidArgument, LimitExceeded, SubscriberNotFound, Unauthenticated } from "../../sdk/index.js";
import { ROOT, runnel as command, shell } from "../cli/shell.js";
import { calls, Program, sharedDeployment, TENANT, until } from "../harness/index.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { startProxy } from "../storage/proxy.js";
import { expectConfined, follow, rawClient } from "./reading.js";

const folder = await scratchFolder();
afterAll(folder.remove);
const EXAMPLE = ["--import", "tsx", join(ROOT, "examples/billing-subscriber.ts")];
const LIMITS = { retryBackoffSeconds: 0 };

describe("subscribers of `runnel dev` on its own NATS", () => {
  const runnel = sharedDeployment("one process", {
    env: { NATS_URL: undefined, NATS_TOKEN: undefined, NATS_MONITOR_URL: undefined },
    config: { prices: { boss: { input: 0.3, output: 1.1 }, helper: { input: 0.07, output: 0.000001 } } },
  });
  const cli = async (...args: string[]) => {
    const env = { RUNNEL_ADDRESS: runnel.address, RUNNEL_KEY: runnel.key };
    const { stdout, stderr } = await command(["subscribers", ...args], { env });
    expect(stderr).toBe("");
    return stdout;
  };

  test(
    "the billing example, killed and restarted, sums to exactly what `usage` says",
    { timeout: 180_000 },
    async () => {
      const [ledger, file] = [join(folder.path, "ledger.jsonl"), join(folder.path, "billing.json")];
      const made = await cli("create", "billing", "--all-tenants", "--ack-seconds", "0.5");
      await writeFile(file, made);
      const backlog = async () => (await runnel.client.listSubscribers())[0]!.backlog;

      const failsFirst = ({ tries }) => (tries % 2 ? { text: "Helped." } : { error: { status: 500 } });
      const helper = runnel.agent(failsFirst, {
        name: "helper",
        description: "Helps.",
        limits: { ...LIMITS, maxModelRetries: 50 },
      });
      const boss = runnel.agent([calls(["helper", { task: "Help." }]), { text: "Done." }], {
        name: "boss",
        subagents: [helper.spec],
      });
      const broken = runnel.agent({ error: { status: 400 } });
      const some = (count: number) =>
        Promise.all(
          Array.from({ length: count }, (_, n) =>
            (n % 7 === 6 ? broken : boss).run({ scope: { tenant: n % 2 ? "globex" : TENANT } }),
          ),
        );

      const billing = new Program([...EXAMPLE, ledger, file]);
      const [billed] = await some(2);
      await billing.start(/Following/);
      await until(async () => (await backlog()) === 0);
      await billing.kill();
      await runnel.client.erase({ runId: billed!.runId });
      const [unseen] = await some(30);
      await runnel.client.erase({ runId: unseen!.runId });

      const full = await backlog();
      await billing.start(/Following/);
      await until(async () => (await backlog()) < full);
      await billing.kill();
      await appendFile(ledger, '{"tenant":"acme","cut off');
      await billing.start(/Following/);
      await until(async () => (await backlog()) === 0);
      await runnel.programs.gateway.restart();
      await some(7);
      await until(async () => (await backlog()) === 0);
      await billing.kill();

      const bill = JSON.parse((await shell([process.execPath, ...EXAMPLE, ledger])).stdout);
      const { groups } = await runnel.connect().usage({ groupBy: "tenant" });
      const owed = groups.map(({ group, usage, knownCost, modelCalls, callsWithoutCost }) => [
        group,
        { usage, knownCost, modelCalls, callsWithoutCost },
      ]);
      expect(bill).toEqual(Object.fromEntries(owed));
      expect(bill.acme).toMatchObject({ knownCost: expect.stringMatching(/^0\.0+[1-9]/) });
      expect(bill.acme.callsWithoutCost).toBeGreaterThan(0);

      const { id, credentials } = JSON.parse(made);
      expect(await cli("list")).toContain(id);
      expect(runnel.output + JSON.stringify(await runnel.client.listSubscribers())).not.toContain(credentials.password);
      await cli("remove", id);
      expect(await runnel.client.listSubscribers()).toEqual([]);
    },
  );

  test("one tenant's credentials read no other tenant, and write nothing", () => expectConfined(runnel));

  test("a Commit whose handler failed comes again before any later one", async () => {
    const tenant = "a tenant.with > odd * characters";
    const { credentials } = await runnel.client.createSubscriber({ name: "orderly", tenant, ackSeconds: 1 });
    const { runId } = await runnel.agent({ text: "Done." }).run({ scope: { tenant } });
    const failing = follow(credentials, ({ records }) => expect(records[0]!.seq).toBe(1));
    expect(await failing.ended).toBeInstanceOf(Error);
    const next = follow(credentials);
    await next.sawEnd(runId);
    const { length } = await runnel.run(runId, tenant).records();
    expect([...new Set([...failing.seqsOf(runId), ...next.seqsOf(runId)])]).toEqual(
      Array.from({ length }, (_, n) => n + 1),
    );
  });

  test("a Commit of an atomic batch reaches the handler only once its sync is confirmed", async ({
    onTestFinished,
  }) => {
    const { credentials } = await runnel.client.createSubscriber({ name: "synced", tenant: "batched", ackSeconds: 1 });
    const proxy = await startProxy(onTestFinished, Number(new URL(credentials.url).port));
    const unanswered: string[] = [];
    // Whether the server makes a batch depends on the load, so every Commit is made to look like part of one.
    proxy.toClient = (frame) =>
      frame.replace(/^HMSG (runnel\.records\S+ \S+ \S+) (\d+) (\d+)\r\nNATS\/1.0\r\n/, (_, to, head, all) => {
        const header = "Nats-Batch-Id: b\r\n";
        return `HMSG ${to} ${Number(head) + header.length} ${Number(all) + header.length}\r\nNATS/1.0\r\n${header}`;
      });
    proxy.toServer = (frame) => (frame.includes("DIRECT.GET") ? (unanswered.push(frame), "") : frame);
    const reader = follow({ ...credentials, url: proxy.url });
    const { runId } = await runnel.agent({ text: "Done." }).run({ scope: { tenant: "batched" } });
    await until(() => unanswered.length >= 2);
    expect(reader.commits).toEqual([]);
    proxy.toServer = (frame) => frame;
    await reader.sawEnd(runId);
    expect(reader.seqsOf(runId)[0]).toBe(1);
  });

  test("removing a subscriber ends its reader and its login at once", async () => {
    const { id, credentials } = await runnel.client.createSubscriber({ name: "brief", tenant: TENANT, onlyNew: true });
    expect(await follow({ ...credentials, password: "wrong" }).ended).toBeInstanceOf(Unauthenticated);
    const reader = follow(credentials);
    await reader.sawEnd((await runnel.agent({ text: "Done." }).run()).runId);
    await runnel.client.removeSubscriber(id);
    expect(await reader.ended).toBeInstanceOf(SubscriberNotFound);
    await runnel.client.createSubscriber({ name: "brief", tenant: TENANT });
    await expect(rawClient(credentials)).rejects.toThrow("Authorization Violation");
  });

  test("a tenant key manages only its own subscribers, and only so many", async () => {
    const { secret } = await runnel.client.createKey({ tenant: "small", permissions: ["admin", "read"] });
    const small = runnel.connect({ key: secret });
    const foreign = await runnel.client.createSubscriber({ name: "foreign", allTenants: true });
    await expect(small.createSubscriber({ name: "x", allTenants: true })).rejects.toThrow(AccessDenied);
    await expect(small.createSubscriber({ name: "x", tenant: TENANT })).rejects.toThrow(AccessDenied);
    await expect(small.removeSubscriber(foreign.id)).rejects.toThrow(SubscriberNotFound);
    await expect(runnel.client.createSubscriber({ name: "x" })).rejects.toThrow(InvalidArgument);
    for (let n = 0; n < 10; n++) await small.createSubscriber({ name: `s${n}` });
    await expect(small.createSubscriber({ name: "s0" })).rejects.toThrow("already a subscriber");
    await expect(small.createSubscriber({ name: "more" })).rejects.toThrow(LimitExceeded);
    expect((await small.listSubscribers()).map(({ tenant }) => tenant)).toEqual(Array(10).fill("small"));
  });
});
