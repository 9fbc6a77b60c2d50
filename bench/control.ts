import assert from "node:assert/strict";
import { agent, type Client, type Version } from "runnel-runtime";
import { withDeployment, type Deployment } from "./deployment.js";
import { print, quantile, rounded, sampled, spreadOf, type Sampler } from "./figures.js";
import { Load } from "./load.js";
import { startProcess } from "./node-process.js";
import { startProvider, type Provider } from "./provider.js";
import { approvalToStartMs, REFUNDER } from "./refund.js";
import type { Suite, SuiteOptions } from "./suite.js";
import { relayViewer, tokenDelaysMs, watchViewer } from "./tokens.js";

const SPEAKER = agent("speaker").model("provider").build();

/** Interrupts a Run whose viewer has seen its first token. */
async function interruptToCloseMs(client: Client, speaker: Version, provider: Provider): Promise<number> {
  const calling = provider.nextCall();
  const { runId } = await client.dispatch(speaker, { input: "Speak." });
  const call = await calling;
  call.token("Well");
  let interruptedMs = NaN;
  for await (const event of client.watch(runId)) {
    if (event.type !== "delta") continue;
    interruptedMs = performance.now();
    await client.interrupt(runId);
  }
  assert.equal((await client.status(runId)).terminalState, "interrupted");
  const delayMs = (await call.closedMs) - interruptedMs;
  assert(delayMs > 0, `the connection of Run ${runId} closed before its interrupt`);
  return delayMs;
}

async function timeCommands({ system, client }: Deployment, provider: Provider, { seconds, wants }: SuiteOptions) {
  const [load, speaker, refunder] = await Promise.all([
    Load.on(client),
    client.publish(SPEAKER),
    client.publish(REFUNDER),
  ]);
  const samplers: Record<string, Sampler> = {
    "one-turn": async () => (await load.drive({ clients: 1, turns: 1, seconds: 0 })).latenciesMs,
  };
  if (wants("interrupt")) samplers.interrupt = async () => [await interruptToCloseMs(client, speaker, provider)];
  if (wants("resume")) {
    samplers.resume = async () => [
      await approvalToStartMs(client, (await client.dispatch(refunder, { input: "A1" })).runId),
    ];
  }
  const samples = await sampled(samplers, seconds);
  for (const [name, samplesMs] of Object.entries(samples)) {
    const timesOneTurn = rounded(quantile(samplesMs, 0.5) / quantile(samples["one-turn"]!, 0.5), 2);
    print(system, name, { samples: samplesMs.length, ...spreadOf(samplesMs, 2), timesOneTurn });
  }
}

async function timeTokens({ system, client }: Deployment, provider: Provider, { seconds }: SuiteOptions) {
  const watch = watchViewer(client, await client.publish(SPEAKER));
  const relay = await startProcess("relay", new URL("relay.mjs", import.meta.url), { args: [provider.url] });
  const { relayed = [], watched = [] } = await sampled(
    {
      relayed: () => tokenDelaysMs(provider, relayViewer(relay.address)),
      watched: () => tokenDelaysMs(provider, watch),
    },
    // A 99th percentile needs over a thousand tokens each way.
    seconds * 2,
  ).finally(relay.stop);
  const p99OverRelayMs = rounded(quantile(watched, 0.99) - quantile(relayed, 0.99), 2);
  print("bare-relay", "token", { samples: relayed.length, ...spreadOf(relayed, 2) });
  print(system, "token", { samples: watched.length, ...spreadOf(watched, 2), p99OverRelayMs });
}

/** How soon a person's stop or approval takes effect, and how soon they see a token, with no other load. */
export const control: Suite = {
  cases: ["one-turn", "interrupt", "resume", "token"],
  async run(options) {
    const provider = await startProvider();
    await withDeployment({ ...options, providerUrl: provider.url }, async (deployment) => {
      if (["one-turn", "interrupt", "resume"].some(options.wants)) await timeCommands(deployment, provider, options);
      if (options.wants("token")) await timeTokens(deployment, provider, options);
    }).finally(provider.close);
  },
};
