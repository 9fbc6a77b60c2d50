import { fileURLToPath } from "node:url";
import { RunnelServiceDefinition } from "../gen/runnel/v1/runnel.js";
import { RpcClient } from "../platform/rpc/client.js";
import { withDeployment, type Deployment } from "./deployment.js";
import { print, quantile, rounded } from "./figures.js";
import type { Suite } from "./suite.js";
import { drained, SHAPES, type Stage } from "./wide-shapes.js";

const VIEWS = ["status", "state", "answer", "thread", "report", "trace", "records"] as const;
const STREAMS = ["stream", "streamText", "watch"] as const;

function stageOf(deployment: Deployment, rpc: RpcClient, note: (call: string, ms: number) => void): Stage {
  const { client } = deployment;
  const plain = rpc.service(RunnelServiceDefinition);
  async function time<Result>(call: string, work: () => Promise<Result>): Promise<Result> {
    const startMs = performance.now();
    const result = await work();
    note(call, performance.now() - startMs);
    return result;
  }
  async function timeReads(runId: string): Promise<void> {
    const requestOf = (name: string) =>
      RunnelServiceDefinition.methods[name].requestType.create({ runId, childDepth: 1 });
    for (const name of VIEWS) {
      await time(name, () => client[name](runId, name === "report" ? { childDepth: 1 } : {}));
      await time(`${name} (gRPC)`, async () => {
        const { overflow } = await plain[name](requestOf(name));
        if (overflow) await drained(plain.fetch(overflow));
      });
    }
    for (const name of STREAMS) {
      await time(name, () => drained(client[name](runId)));
      await time(`${name} (gRPC)`, () => drained(plain[name](requestOf(name))));
    }
  }
  return { ...deployment, time, timeReads };
}

/** Every call at a usual size and at ten times that. A ratio over 10 is work that grows faster than its input. */
export const wide: Suite = {
  cases: Object.keys(SHAPES),
  run({ wants, rounds, ...options }) {
    const config = { module: fileURLToPath(new URL("wide-module.mjs", import.meta.url)) };
    return withDeployment({ ...options, config }, async (deployment) => {
      const rpc = new RpcClient("the gateway", deployment.address, deployment.key);
      for (const [name, { size, run }] of Object.entries(SHAPES).filter(([name]) => wants(name))) {
        const samples = new Map<string, [number[], number[]]>();
        await run(
          stageOf(deployment, rpc, (call) => samples.set(call, [[], []])),
          size,
        );
        for (let round = 0; round < rounds; round++)
          for (const side of [0, 1] as const)
            await run(
              stageOf(deployment, rpc, (call, ms) => samples.get(call)![side].push(ms)),
              size * 10 ** side,
            );
        for (const [call, sides] of samples) {
          const [usual, large] = sides.map((all) => quantile(all, 0.5)) as [number, number];
          const figures = { usualMs: rounded(usual), tenTimesMs: rounded(large), ratio: rounded(large / usual) };
          print(deployment.system, name, { size, call, ...figures });
        }
      }
      rpc.close();
    });
  },
};
