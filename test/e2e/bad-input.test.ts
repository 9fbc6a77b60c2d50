import { randomBytes } from "node:crypto";
import { describe, expect, onTestFinished, test } from "vitest";
import { DispatchRequest, RunnelServiceDefinition } from "../../gen/runnel/v1/runnel.js";
import { RpcClient } from "../../platform/rpc/client.js";
import { startNatsServer } from "../../platform/servers/nats-server.js";
import { ConfigError, connect, SpecValidationError, Unauthenticated, VersionNotFound } from "../../sdk/index.js";
import { calls, CLI, deploy, gate, Program, sharedDeployment, until, WIRINGS } from "../harness/index.js";
import { freePort } from "../harness/program.js";
import { scratchFolder } from "../servers/scratch-folder.js";

const MIB = 1024 * 1024;
const DONE = { text: "Done." };
const refusal = (name, cause) => ({ name, message: expect.stringMatching(cause) });

describe.each(WIRINGS)("%s", (wiring) => {
  const runnel = sharedDeployment(wiring);

  /** Past the SDK's own checks, as a client in another language is. */
  async function dispatchRaw(fields) {
    const rpc = new RpcClient("the gateway", runnel.address, runnel.key);
    const request = { scope: { tenant: "acme" }, version: await runnel.agent(DONE).publish(), ...fields };
    return rpc
      .service(RunnelServiceDefinition)
      .dispatch(DispatchRequest.create(request))
      .finally(() => rpc.close());
  }

  test.each([3, 5000])("a Spec with %i problems has them all listed", async (count) => {
    const keys = Array.from({ length: count }, (_, n) => `key${n}`);
    const spec = { name: "bad", model: "m", ...Object.fromEntries(keys.map((key) => [key, 1])) };
    const error = await runnel.client.publish(spec).catch((error) => error);
    expect(error).toBeInstanceOf(SpecValidationError);
    expect(error.message).toContain("key0: is not a known key");
    expect(error.problems).toHaveLength(count);
    expect(error.problems.map(({ path }) => path)).toEqual(keys);
  });

  test("a Spec with more problems than can be listed says so", async () => {
    const spec = { name: "bad", model: "m", tools: Array(100_000).fill(1) };
    const { problems } = await runnel.client.publish(spec).catch((error) => error);
    expect(problems).toHaveLength(5001);
    expect(problems.at(-1)).toEqual({ path: "", message: "there are more problems than can be listed" });
  });

  test("problems whose text is many bytes to a letter still arrive", async () => {
    const keys = Array.from({ length: 50 }, (_, n) => `${"鍵".repeat(70)}${n}`);
    const spec = { name: "bad", model: "m", ...Object.fromEntries(keys.map((key) => [key, 1])) };
    await expect(runnel.client.publish(spec)).rejects.toMatchObject({ problems: { length: 50 } });
  });

  test.each([
    ["", /empty/],
    ["name: [", /line 1/],
    ["[]", /must be an object/],
    ["name: a\nname: b\nmodel: m", /line 2/],
  ])("the Spec %j is refused with its cause", async (text, cause) => {
    await expect(runnel.client.publish(text)).rejects.toMatchObject(refusal("SpecValidationError", cause));
  });

  test.each(["nothing", "0".repeat(64)])("the unknown Version %s is VersionNotFound", async (version) => {
    await expect(runnel.client.dispatch(version)).rejects.toThrow(VersionNotFound);
  });

  test("a message over a limit is refused with the limit's name, and one at the limit is taken", async () => {
    const agent = runnel.agent(DONE);
    const tooLarge = refusal("LimitExceeded", /32 MiB/);
    await expect(agent.dispatch({ input: "é".repeat(16 * MIB + 1) })).rejects.toMatchObject(tooLarge);
    await expect(dispatchRaw({ input: { text: "x".repeat(32 * MIB + 1) } })).rejects.toMatchObject(tooLarge);
    await expect(dispatchRaw({ input: { text: "x".repeat(81 * MIB) } })).rejects.toMatchObject({
      name: "LimitExceeded",
    });
    await expect(runnel.client.publish({ ...agent.spec, instructions: "x".repeat(2 * MIB) })).rejects.toMatchObject(
      refusal("LimitExceeded", /A Spec may be at most/),
    );
    await runnel.client.ask(agent.spec, "x".repeat(32 * MIB));
    expect(agent.requests[0].messages[0].content.length).toBe(32 * MIB);
  });

  test.each([
    [{ input: { json: "{" } }, /not valid JSON/],
    [{ input: { json: "1", text: "1" } }, /both/],
    [{ deadlineSeconds: -1 }, /deadlineSeconds/],
    [{ deadlineSeconds: NaN }, /deadlineSeconds/],
    [{ version: "" }, /version/],
    [{ scope: { tenant: "a\0" } }, /tenant/],
    [{ scope: { tenant: "a", labels: { "": "x" } } }, /labels/],
  ])("the dispatch %j is refused with its cause", async (fields, cause) => {
    await expect(dispatchRaw(fields)).rejects.toMatchObject(refusal("InvalidArgument", cause));
  });

  test("JSON that is nested very deeply does not make its Run unreadable", async () => {
    const json = `${"[".repeat(100_000)}1234567890123456789${"]".repeat(100_000)}`;
    const agent = runnel.agent([calls(["read", `{"a":${json}}`]), DONE], { tools: ["read"] });
    expect(await agent.run()).toMatchObject({ terminalState: "completed" });
    const { runId } = await dispatchRaw({ input: { json } });
    expect(await runnel.run(runId).settled()).toMatchObject({ terminalState: "completed", input: json });
  });

  test("a wrong key or address is named, and no key is shown", async () => {
    const error = await runnel
      .connect({ key: "not-the-key" })
      .list()
      .catch((error) => error);
    expect(error).toBeInstanceOf(Unauthenticated);
    expect(() => connect(`http://${runnel.address}`, { key: runnel.key })).toThrow(ConfigError);
    for (const secret of ["not-the-key", runnel.key, runnel.internalKey, runnel.nats.token])
      expect(error.message + runnel.output).not.toContain(secret);
  });

  test("a port in use is named, and its holder is not disturbed", async () => {
    const { args, env } = runnel.programs.gateway;
    const { exit, output } = await new Program(args, env).run();
    expect([exit, output]).toEqual([1, expect.stringMatching(`^PortInUse: Port ${args.at(-1)} .*\n$`)]);
    expect(await runnel.agent(DONE).run()).toMatchObject({ terminalState: "completed" });
  });

  test.each([
    ["NATS_TOKEN", "wrong", /^ConfigError: .*refused the login/],
    ["RUNNEL_LEASE_SECONDS", "soon", /^ConfigError: .*RUNNEL_LEASE_SECONDS/],
  ])("%s=%j ends the process with its cause", async (name, value, cause) => {
    const { args, env } = runnel.programs.log;
    const { exit, output } = await new Program([...args, "--port", "0"], { ...env, [name]: value }).run();
    expect([exit, output]).toEqual([1, expect.stringMatching(cause)]);
  });

  test("a full store says so and loses nothing, and its Runs go on once there is room", async () => {
    const folder = await scratchFolder();
    const options = { dataDir: folder.path, port: await freePort() };
    let nats = await startNatsServer({ ...options, maxStoreBytes: 2 * MIB });
    onTestFinished(() => nats.stop().then(folder.remove));
    const runnel = await deploy(wiring, { nats });
    const [written, result] = [gate(), randomBytes(100_000).toString("hex")];
    const writer = runnel.agent([calls("write"), DONE], {
      tools: { write: () => written },
      limits: { maxShownBytes: MIB },
    });
    const writing = await writer.dispatch();
    await until(() => writer.effects.length);

    const filler = runnel.agent(DONE);
    const admitted = [];
    const fill = async () => {
      for (;;) admitted.push(await filler.dispatch({ input: randomBytes(50_000).toString("hex") }));
    };
    await expect(fill()).rejects.toMatchObject(refusal("StorageFull", /full/));
    written.open(result);
    await until(() => runnel.programs.executor.output.includes(writing.id));
    for (const run of admitted) expect(await run.status()).toMatchObject({ runId: run.id });

    await nats.stop();
    nats = await startNatsServer(options);
    for (const run of [writing, ...admitted]) expect(await run.settled()).toMatchObject({ terminalState: "completed" });
    expect([writer.effects.length, writer.results[0] === result]).toEqual([1, true]);
  });
});

test("a service names the setting that it lacks", async () => {
  const { exit, output } = await new Program([CLI, "serve", "log", "--port", "0"]).run();
  expect([exit, output]).toEqual([1, expect.stringMatching(/^ConfigError: .*RUNNEL_INTERNAL_KEY/)]);
});
