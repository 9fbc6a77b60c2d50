import { Client as LangSmithClient, RunTree } from "langsmith";
import { expect, onTestFinished, test, vi } from "vitest";
import { clusterStore, localStore, memoryStore } from "../../sdk/stores.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { agent, flat, langSmith, listen, obedient, open, settled, start, support, waitOf } from "./fixtures.js";

vi.stubEnv("RUNNEL_LOG_LEVEL", "silent");
const openPglite = vi.hoisted(() => vi.fn());
vi.mock("../../platform/database/pglite.js", () => ({ openPglite }));

const never = new Promise<never>(() => {});
const placesOf = (runs: any[]) =>
  runs
    .map((run) => [
      run.dotted_order,
      run.id,
      run.parent_run_id,
      run.name,
      run.inputs,
      run.outputs,
      run.error,
      run.events,
    ])
    .sort(([a], [b]) => (a < b ? -1 : 1));

const batch = (items: number, input = "lookup"): any => ({
  kind: "workflow",
  name: "batch",
  steps: [
    {
      id: "each",
      kind: "foreach",
      items: Array(items).fill(0),
      steps: [{ id: "ask", kind: "agent", agent: support, input }],
    },
  ],
});

test("its requests have the shape of the langsmith client's", async () => {
  const reference = await listen(() => 202);
  const theirs = new LangSmithClient({ apiUrl: reference.url, apiKey: "lsv2-key-1", workspaceId: "w1" });
  // What a RunTree hands to its client goes to the client's own batch call.
  const pending = { runCreates: [] as any[], runUpdates: [] as any[] };
  vi.spyOn(theirs, "createRun").mockImplementation(async (run) => void pending.runCreates.push(run));
  vi.spyOn(theirs, "updateRun").mockImplementation(async (id, run) => void pending.runUpdates.push({ ...run, id }));
  const send = () =>
    theirs.batchIngestRuns({ runCreates: pending.runCreates.splice(0), runUpdates: pending.runUpdates.splice(0) });
  const common = { client: theirs, project_name: "shop", tracingEnabled: true, tags: ["agent"] };
  const root = new RunTree({ ...common, name: "support", run_type: "chain", inputs: { input: "refund" } });
  const refund = root.createChild({ name: "refund", run_type: "tool", inputs: {}, tags: ["tool"] });
  for (const run of [root, refund]) {
    run.addEvent("start");
    await run.postRun();
  }
  await send();
  for (const run of [refund, root]) {
    await run.end({ output: "done" });
    await run.patchRun({ excludeInputs: true });
  }
  await send();

  const server = await langSmith();
  const client = await open(obedient(), { langsmith: { ...server.options, workspaceId: "w1" } });
  const runId = await start(client, support, "refund");
  const wait = await waitOf(client, runId);
  await expect.poll(() => server.runs().map(({ name }) => name)).toEqual(["support", "fake", "refund"]);
  await client.resume(runId, { waitId: wait.id, approved: true });
  await expect.poll(() => server.ended().length).toBe(4);

  const typeOf = (value: unknown) => (Array.isArray(value) ? "array" : typeof value);
  function shapeOf(requests: typeof server.requests) {
    const batches = requests.filter(({ method }) => method === "POST");
    const bodies = batches.map(({ body }) => JSON.parse(body.toString()));
    const runShapes = (list: string) =>
      ["support", "refund"].map((name) => {
        const run = bodies.flatMap((body) => body[list]).find((sent) => sent.name === name);
        const types = Object.entries(run).map(([key, value]) => [key, typeOf(value)]);
        return { ...Object.fromEntries(types), start_time: run.start_time.replace(/\d/g, "0") };
      });
    const { url, headers } = batches[0]!;
    const sent = ["content-type", "accept", "x-api-key", "x-tenant-id"].map((name) => headers[name]);
    return { url, sent, keys: Object.keys(bodies[0]), post: runShapes("post"), patch: runShapes("patch") };
  }
  expect(shapeOf(server.requests)).toEqual(shapeOf(reference.requests));
  expect(server).toMatchObject({ conflicts: 0, faults: [] });
});

test("closing delivers a whole tree as trace shows it, in batches, with no database", async () => {
  const server = await langSmith();
  const client = await open(obedient(), { langsmith: server.options });
  const tree = await client.trace((await client.ask(batch(300), {})).runId);
  await expect.poll(() => server.runs().length).toBeGreaterThan(1000);
  await client.close();
  expect(placesOf(server.ended())).toEqual(placesOf(flat(tree)));
  expect(server).toMatchObject({ conflicts: 0, faults: [] });
  expect(server.requests.length).toBeLessThan(flat(tree).length / 10);
  expect(openPglite).not.toHaveBeenCalled();
});

test("content stays behind unless it is asked for, and LangSmith's own variables switch nothing on", async () => {
  const server = await langSmith();
  const ambient = { LANGSMITH_TRACING: "true", LANGSMITH_API_KEY: "k", LANGSMITH_ENDPOINT: server.url };
  for (const [name, value] of Object.entries(ambient)) vi.stubEnv(name, value);
  onTestFinished(() => Object.keys(ambient).forEach((name) => vi.stubEnv(name, undefined)));
  const store = memoryStore();
  const before = await open(obedient(), { store });
  const earlier = await start(before, support, "refund");
  const wait = await waitOf(before, earlier);
  await before.close();
  expect(server.requests).toEqual([]);

  const { content: _, ...langsmith } = server.options;
  const client = await open(obedient(), { store, langsmith, principal: "secret person" });
  await client.resume(earlier, { waitId: wait.id, approved: true });
  await settled(client, earlier);
  const runId = await start(
    client,
    { ...batch(1, "broken"), steps: [...batch(1, "broken").steps, { id: "q", kind: "human", question: "secret?" }] },
    "secret",
  );
  await expect.poll(async () => (await client.status(runId)).waits[0]?.kind).toBe("question");
  await client.interrupt(runId, { reason: "secret reason", by: "secret person" });
  const tree = await client.trace(await settled(client, runId));
  await client.close();
  expect(
    server
      .ended()
      .map(({ id }) => id)
      .sort(),
  ).toEqual(
    flat(tree)
      .map(({ id }) => id)
      .sort(),
  );
  expect(server.requests.map(({ body }) => body).join()).not.toContain("secret");
});

test("after a restart it goes on within a child, and repeats nothing", async () => {
  const folder = await scratchFolder();
  onTestFinished(folder.remove);
  const server = await langSmith();
  const options = () => ({ store: localStore(folder.path), langsmith: server.options });
  const first = await open(obedient(), options());
  const runId = await start(first, batch(1, "refund"), "x".repeat(300_000));
  await expect.poll(async () => (await first.status(runId)).waits[0]?.kind).toBe("approval");
  await expect.poll(() => server.runs().map(({ name }) => name)).toContain("refund");
  await first.close();

  const second = await open(obedient(), options());
  await second.resume(runId, { waitId: (await second.status(runId)).waits[0]!.id, approved: true });
  const tree = await second.trace(await settled(second, runId));
  await second.close();
  expect(placesOf(server.ended())).toEqual(placesOf(flat(tree)));
  expect(server).toMatchObject({ conflicts: 0, faults: [] });
});

test("what arrived unacknowledged gets a 409 after a restart, and the rest still arrives", async () => {
  const server = await langSmith();
  const options = { store: memoryStore(), langsmith: server.options };
  server.after = () => never;
  const first = await open(obedient(), options);
  const runId = await start(first, support, "refund");
  await expect.poll(() => server.created.has(runId)).toBe(true);
  await first.resume(runId, { waitId: (await waitOf(first, runId)).id, approved: true });
  const tree = await first.trace(await settled(first, runId));
  await first.close();
  expect(server.runs()[0].end_time).toBeUndefined();

  server.after = undefined;
  await open(obedient(), options);
  await expect.poll(() => placesOf(server.ended())).toEqual(placesOf(flat(tree)));
  expect(server.conflicts).toBeGreaterThan(0);
});

test.each([401, 429, 500, 503])("Runs go on while it answers %i, and nothing is lost", async (status) => {
  const server = await langSmith();
  server.before = () => status;
  const client = await open(obedient(), { langsmith: server.options });
  const tree = await client.trace((await client.ask(batch(200), {})).runId);
  await expect.poll(() => server.requests.length).toBeGreaterThan(3);
  server.before = undefined;
  await expect.poll(() => server.ended().length, { timeout: 50_000 }).toBe(flat(tree).length);
  expect(placesOf(server.ended())).toEqual(placesOf(flat(tree)));
});

test("it waits as long as Retry-After says, and follows no redirect", async () => {
  const [server, elsewhere] = [await langSmith(), await langSmith()];
  const times: number[] = [];
  const answers = [
    { status: 429, headers: { "retry-after": "1" } },
    { status: 307, headers: { location: `${elsewhere.url}/runs/batch` } },
  ];
  server.before = () => answers[times.push(performance.now()) - 1] as any;
  await (await open(obedient(), { langsmith: server.options })).ask(support, "Hi");
  await expect.poll(() => server.ended().length).toBe(2);
  expect(times[1]! - times[0]!).toBeGreaterThanOrEqual(1000);
  expect(elsewhere.requests).toEqual([]);
});

test.each([400, 500])("a span that always gets %i holds up no other", async (status) => {
  const server = await langSmith();
  server.before = ({ body }) => (body.includes("poison") ? status : undefined);
  const client = await open(obedient(), { langsmith: server.options });
  const [content, name] = await Promise.all([client.ask(support, "poison"), client.ask(agent("poison"), "Hi")]);
  // Only other spans' success shows that a 500 is no outage.
  const healthy: string[] = [];
  await expect
    .poll(
      async () => (
        healthy.push((await client.ask(support, "Hi")).runId),
        server.ended().some(({ id }) => id === content.runId)
      ),
    )
    .toBe(true);
  await expect.poll(() => healthy.every((id) => server.ended().some((run) => run.id === id))).toBe(true);
  expect(server.created.get(content.runId)).toMatchObject({
    inputs: {},
    extra: { metadata: { content_left_out: true } },
  });
  expect(server.created.has(name.runId)).toBe(false);
});

test("content too large for a request is left out of its spans", async () => {
  const server = await langSmith();
  const client = await open(obedient(), { langsmith: server.options });
  await client.ask(support, "x".repeat(17 * 1024 * 1024));
  await expect.poll(() => server.ended().map((run) => run.extra.metadata.content_left_out)).toEqual([true, true]);
  expect(server.runs().map(({ inputs }) => inputs)).toEqual([{}, {}]);
});

test("sessions on one store share an exporter", async () => {
  const server = await langSmith();
  const options = { store: memoryStore(), langsmith: server.options };
  const [first, second] = [await open(obedient(), options), await open(obedient(), options)];
  await expect(open(obedient(), { ...options, langsmith: { ...server.options, content: false } })).rejects.toThrow(
    "another open session on this store has a different `langsmith`",
  );
  await first.close();
  await second.ask(support, "Hi");
  await second.close();
  expect([server.ended().length, server.conflicts]).toEqual([2, 0]);
});

test("options that cannot work are refused, without the key", async () => {
  const { options, url } = await langSmith();
  const refusal = (given: object) => open(obedient(), given).catch((error) => `${error.name}: ${error.message}`);
  expect(await refusal({ langsmith: { ...options, apiKey: undefined } })).toMatch(/ConfigError.*apiKey: is required/);
  expect(await refusal({ langsmith: { ...options, apiKey: "hidden\nkey" } })).toMatch(/^ConfigError(?!.*hidden)/s);
  expect(await refusal({ langsmith: { ...options, url: url.replace("//", "//a:hidden@") } })).toMatch(
    /user or password/,
  );
  expect(await refusal({ langsmith: { ...options, contents: true } })).toMatch(/contents/);
  const store = clusterStore({ address: new URL(url).host, key: "key" });
  expect(await refusal({ store, langsmith: options })).toMatch(/ConfigError.*clusterStore.*projections service/);
});
