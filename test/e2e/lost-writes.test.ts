import { afterAll, describe, expect, test } from "vitest";
import { calls, gate, sharedDeployment, WIRINGS } from "../harness/index.js";
import { loseOnce, startProxy } from "../storage/proxy.js";

const ACKNOWLEDGEMENT = /\{"stream":"RUNNEL_RECORDS_0", ?"seq":/;
const commitWith = (marker) => new RegExp(`^HPUB runnel\\.records\\.[^]*${marker}`);

describe.each(WIRINGS)("%s", (wiring) => {
  let proxy;
  let closeProxy;
  const runnel = sharedDeployment(wiring, {
    leaseSeconds: 2,
    async env({ NATS_URL }) {
      proxy = await startProxy((close) => (closeProxy = close), Number(new URL(NATS_URL).port));
      return { NATS_URL: proxy.url };
    },
  });
  afterAll(() => closeProxy());

  /** Lets the Commit that holds `marker` be stored, and loses its acknowledgement. */
  function loseAcknowledgement(marker, then?) {
    const rule = loseOnce(ACKNOWLEDGEMENT, then);
    proxy.toServer = (frame) => (commitWith(marker).test(frame) && (proxy.toClient = rule), frame);
    return rule;
  }

  async function expectStoredOnce(marker) {
    const agent = runnel.agent([calls("write", "retry_write"), { text: "Done." }], {
      tools: { write: () => marker, retry_write: () => "next" },
    });
    const run = await agent.dispatch();
    expect(await run.settled()).toMatchObject({ terminalState: "completed", attempts: 1 });
    expect(agent.effects.map(({ name }) => name)).toEqual(["write", "retry_write"]);
    expect((await run.records("tool_call_finished")).map(({ result }) => result)).toEqual([marker, "next"]);
    expect(agent.requests).toHaveLength(2);
  }

  test("a result whose append is lost is stored once, and its tool runs once", async () => {
    const rule = (proxy.toServer = loseOnce(commitWith("lost-append")));
    await expectStoredOnce("lost-append");
    expect(rule.lost).not.toBe("");
  });

  test("a result whose acknowledgement is lost is stored once, and its tool runs once", async () => {
    const rule = loseAcknowledgement("lost-ack");
    await expectStoredOnce("lost-ack");
    expect(rule.lost).not.toBe("");
  });

  test("so it is when every connection to JetStream breaks at that moment", async () => {
    const rule = loseAcknowledgement("cut-off", proxy.cut);
    await expectStoredOnce("cut-off");
    expect(rule.lost).not.toBe("");
  });

  test.runIf(wiring === "five processes")("so it is when the log service dies before it can answer", async () => {
    const restarted = gate();
    loseAcknowledgement("log-dies", () => restarted.open(runnel.programs.log.restart()));
    await expectStoredOnce("log-dies");
    await restarted;
  });

  test("a dispatch whose gateway dies before it can answer admits one Run", async () => {
    const restarted = gate();
    const agent = runnel.agent({ text: "Done." });
    loseAcknowledgement("gateway-dies", () => restarted.open(runnel.programs.gateway.restart()));
    const report = await agent.run({ input: "gateway-dies" });
    await restarted;
    expect((await runnel.client.list({ specName: agent.spec.name })).runs).toMatchObject([{ runId: report.runId }]);
  });

  test("a crash just after the final model result is stored costs no further model call", async () => {
    const restarted = gate();
    const agent = runnel.agent({ text: "last-words" });
    loseAcknowledgement("last-words", () => restarted.open(runnel.programs.executor.restart()));
    const run = await agent.dispatch();
    await restarted;
    expect(await run.settled()).toMatchObject({ terminalState: "completed", modelCalls: [{ text: "last-words" }] });
    expect(agent.requests).toHaveLength(1);
  });
});
