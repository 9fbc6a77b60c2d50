import { describe, expect, onTestFinished, test } from "vitest";
import { agent, clusterStore, localStore, memoryStore, session, tool, ToolRegistry } from "../../sdk/index.js";
import { FakeModel } from "../../sdk/testing.js";
import { calls, collect, gate, Program, sharedDeployment, until, WIRINGS } from "../harness/index.js";
import { livingProcesses } from "../servers/processes.js";
import { scratchFolder } from "../servers/scratch-folder.js";

async function folder() {
  const { path, remove } = await scratchFolder();
  onTestFinished(remove);
  return path;
}

async function open(model, options) {
  const client = await session(model, options);
  onTestFinished(() => client.close());
  return client;
}

const toolOf = (name, effect, run) => tool({ name, effect, run, description: "A tool." });
const spec = agent("clerk").model("fake").tools("pay", "look").build();
/** It pays, looks and answers, whichever session asks. */
const clerk = () =>
  new FakeModel(({ messages }) => (messages.length === 1 ? calls("pay", "look") : { text: messages.at(-1).content }));

/** `describeStore` gives the name of a store's function and its argument. */
function storeTests(describeStore) {
  const makeStore = async () => {
    const [name, argument] = await describeStore();
    return { memoryStore, localStore, clusterStore }[name](argument);
  };

  test("a session that closes mid-Run hands it back, and the next one continues it", async () => {
    const store = await makeStore();
    const [paid, effects] = [gate(), []];
    const pay = toolOf("pay", "write", () => (effects.push("pay"), paid));
    const first = await open(clerk(), { store, tools: [pay, toolOf("look", "read", () => "first")] });
    const { hash } = await first.publish(spec, { alias: "clerk" });
    const { runId } = await first.dispatch(hash, { input: "Go.", idempotencyKey: "k" });
    await until(() => effects.length);
    const closed = first.close();
    paid.open("paid");
    await closed;
    await expect(first.status(runId)).rejects.toThrow("closed");

    const second = await open(clerk(), { store, tools: [pay, toolOf("look", "read", () => "second")] });
    expect(await collect(second.streamText(runId))).toEqual(["second"]);
    expect(effects).toEqual(["pay"]);
    expect(await second.report(runId)).toMatchObject({
      scope: { tenant: "local" },
      toolCalls: [{ result: "paid" }, {}],
    });
    expect(await second.dispatch(hash, { input: "Go.", idempotencyKey: "k" })).toEqual({ runId, created: false });
    expect((await second.list({ threadId: runId })).runs).toMatchObject([{ runId, terminalState: "completed" }]);
  });

  test("a process ends by itself once its session has closed, even mid-Run", async () => {
    const [name, argument] = await describeStore();
    const code = `
      import { ${name}, session } from "runnel-runtime";
      import { FakeModel } from "runnel-runtime/testing";
      const model = new FakeModel([{ text: "Hello." }, { stall: true }]);
      const s = await session(model, { store: ${name}(${JSON.stringify(argument)}), tenant: "script" });
      const spec = { name: "script", model: "fake" };
      const { text } = await s.ask(spec, "Hi.");
      const { runId } = await s.dispatch(await s.publish(spec), { deadlineSeconds: 600 });
      for await (const { type } of s.stream(runId)) if (type === "model_call_started") break;
      const reader = s.stream(runId, { after: 100 }).next().catch((error) => error.name);
      const { runs } = await s.list();
      await s.close();
      console.log(text, runs.length, await reader);`;
    const program = new Program(["--input-type=module", "--eval", code]);
    expect(await program.run()).toEqual({ exit: 0, output: "Hello. 2 Unavailable\n" });
    await until(() => livingProcesses(program.pid).length === 0);
  });
}

describe("memoryStore", () => {
  storeTests(() => ["memoryStore"]);

  test("a tool that is registered later is served at once", async () => {
    const registry = new ToolRegistry();
    const s = await open(clerk(), { registry });
    const tools = ["pay", "look"].map((name) => toolOf(name, "read", () => name));
    const late = agent("late", { registry })
      .model("fake")
      .tools(...tools)
      .build();
    expect(await s.ask(late, "Go.")).toMatchObject({ text: "look" });
  });

  const circle = {};
  circle.self = circle;
  test.each([
    ["throws text", () => Promise.reject("No."), /failed: No\./],
    ["throws an object", () => Promise.reject({ status: 402, message: "Card declined." }), /Card declined\./],
    ["throws an object that has no text", () => Promise.reject(Object.create(null)), /failed/],
    ["returns a circle", () => circle, /cannot be kept/],
    ["returns a circle with a bigint", () => ({ id: 1n, circle }), /cannot be kept/],
    ["returns nothing", () => undefined, /^null$/],
  ])("a tool that %s gives the model a result", async (_, run, result) => {
    const s = await open(clerk(), { tools: [toolOf("pay", "write", () => "paid"), toolOf("look", "read", run)] });
    expect((await s.ask(spec, "Go.")).text).toMatch(result);
  });

  test("a tool cannot change its Run's Scope", async () => {
    const meddle = (_, { scope }) => Reflect.set(scope.labels, "plan", "pro") + Reflect.set(scope, "tenant", "other");
    const look = toolOf("look", "read", (_, { scope }) => scope);
    const s = await open(clerk(), { tools: [toolOf("pay", "write", meddle), look] });
    expect(JSON.parse((await s.ask(spec, "Go.")).text)).toEqual({ tenant: "local", principal: "", labels: {} });
  });
});

describe("localStore", () => {
  storeTests(async () => ["localStore", await folder()]);

  test("a folder that another store has open is refused, and its holder goes on", async () => {
    const path = await folder();
    const first = await open(new FakeModel([{ text: "Here." }]), { store: localStore(path) });
    await expect(session(clerk(), { store: localStore(path) })).rejects.toMatchObject({
      name: "ConfigError",
      message: expect.stringContaining(path),
    });
    expect(await first.ask({ name: "a", model: "fake" }, "Hi.")).toMatchObject({ text: "Here." });
  });
});

describe.each(WIRINGS)("clusterStore on %s", (wiring) => {
  // Its own executor must not take the sessions' Runs.
  const runnel = sharedDeployment(wiring, { config: { providers: [] } });
  storeTests(() => ["clusterStore", { address: runnel.address, key: runnel.key }]);

  test("a wrong key and a tenant's key are refused", async () => {
    const { secret } = await runnel.client.createKey({ tenant: "acme", permissions: ["read", "run", "admin"] });
    for (const [key, name] of [
      ["wrong", "Unauthenticated"],
      [secret, "AccessDenied"],
    ])
      await expect(session(clerk(), { store: clusterStore({ address: runnel.address, key }) })).rejects.toMatchObject({
        name,
      });
  });
});
