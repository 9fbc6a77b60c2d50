import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { agent } from "runnel-runtime";
import { cpuMsOf } from "./cpu.js";
import { withDeployment } from "./deployment.js";
import { print, rounded } from "./figures.js";
import { startProcess, type NodeProcess } from "./node-process.js";
import type { Suite } from "./suite.js";
import { relayViewer, watchViewer, type Viewer } from "./tokens.js";

/** `FAN_OUT_RUNS` is for a quick try. */
const RUNS = Number(process.env.FAN_OUT_RUNS || 2000);
const AT_ONCE = 100;
const TOKEN_LENGTH = 4;

const sum = (values: number[]): number => values.reduce((a, b) => a + b, 0);

/** Opens every stream, and then measures the servers while tokens flow. Each viewer checks each token. */
async function measure(view: Viewer, processes: NodeProcess[], provider: NodeProcess, seconds: number) {
  const memory = () => Promise.all(processes.map((it) => it.memory()));
  const idle = await memory();
  const viewing: Promise<void>[] = [];
  let tokens = 0;
  const open = () =>
    new Promise<void>((begun) => {
      let next = 0;
      const onText = (text: string): void => {
        for (let at = TOKEN_LENGTH - 1; at < text.length; at += TOKEN_LENGTH, tokens++)
          assert.equal(text.charCodeAt(at) - 48, next++ % 10, "a token was lost or repeated");
        begun();
      };
      viewing.push(view(onText));
    });
  while (viewing.length < RUNS) await Promise.all(Array.from({ length: Math.min(AT_ONCE, RUNS) }, open));
  await sleep(seconds * 250);

  const before = { cpu: cpuMsOf([...processes, provider]), tokens, timeMs: performance.now() };
  await sleep(seconds * 1000);
  const [cpu, count, elapsedMs] = [
    cpuMsOf([...processes, provider]),
    tokens - before.tokens,
    performance.now() - before.timeMs,
  ];
  const loaded = await memory();
  await fetch(`http://${provider.address}`, { method: "DELETE" });
  await Promise.all(viewing);

  const used = Object.entries(cpu).map(([name, ms]) => [name, (ms - (before.cpu[name] ?? 0)) / elapsedMs] as const);
  const servers = sum(used.flatMap(([name, cores]) => (name === "client" || name === "provider" ? [] : cores)));
  const grown = (kind: "liveBytes" | "residentBytes") =>
    rounded((sum(loaded.map((it) => it[kind])) - sum(idle.map((it) => it[kind]))) / RUNS / 1000);
  return {
    runs: RUNS,
    tokensPerS: Math.round((count * 1000) / elapsedMs),
    serverUsPerToken: rounded((servers * elapsedMs * 1000) / count),
    cores: Object.fromEntries(used.map(([name, cores]) => [name, rounded(cores, 2)])),
    liveKbPerRun: grown("liveBytes"),
    residentKbPerRun: grown("residentBytes"),
  };
}

/** Many Runs that stream at once, each to a viewer, against a relay that only pipes the provider's bytes on. */
export const fanOut: Suite = {
  cases: ["relay", "watch"],
  async run({ seconds, wants, ...options }) {
    const provider = await startProcess("provider", new URL("ticking-provider.mjs", import.meta.url), { args: [] });
    const providerUrl = `http://${provider.address}/v1`;
    try {
      if (wants("relay")) {
        const relay = await startProcess("relay", new URL("relay.mjs", import.meta.url), { args: [providerUrl] });
        const figures = await measure(relayViewer(relay.address), [relay], provider, seconds).finally(relay.stop);
        print("bare-relay", "fan-out", figures);
      }
      if (!wants("watch")) return;
      await withDeployment({ ...options, providerUrl, config: { concurrency: RUNS } }, async (deployment) => {
        const { system, client, processes } = deployment;
        const view = watchViewer(client, await client.publish(agent("speaker").model("provider").build()));
        print(system, "fan-out", await measure(view, processes, provider, seconds));
      });
    } finally {
      await provider.stop();
    }
  },
};
