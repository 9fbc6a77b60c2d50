import { bareClient } from "./bare-grpc.mjs";
import { withDeployment, type Deployment } from "./deployment.js";
import { print, quantile, rounded, sampled } from "./figures.js";
import { fillerTool } from "./filler-tool.mjs";
import { startProcess } from "./node-process.js";
import type { Suite } from "./suite.js";

const CASES = { small: { bytes: 100, calls: 50 }, large: { bytes: 1024 * 1024, calls: 5 } };

/** Calls one after another, so that the difference between two such Runs is all in the calls. */
function workflowOf(tool: string, bytes: number, calls: number): string {
  const steps = Array.from({ length: calls }, (_, n) => ({ id: `call${n}`, kind: "tool", tool, input: { bytes } }));
  return JSON.stringify({ kind: "workflow", name: tool, steps, output: "done" });
}

async function time({ system, client }: Deployment, address: string, name: keyof typeof CASES, seconds: number) {
  const { bytes, calls } = CASES[name];
  const perCall = (work: () => Promise<unknown>) => async () => {
    const startMs = performance.now();
    await work();
    return [(performance.now() - startMs) / calls];
  };
  const runOf = async (tool: string) => {
    const version = await client.publish(workflowOf(tool, bytes, calls));
    return perCall(() => client.ask(version, {}));
  };
  const tripsOf = (trip: (bytes: number) => Promise<unknown>) =>
    perCall(async () => {
      for (let call = 0; call < calls; call++) await trip(bytes);
    });

  const bare = bareClient(address);
  const samplers = {
    inProcess: await runOf("filler"),
    served: await runOf("served_filler"),
    bare: tripsOf(bare.unary),
    bareStream: tripsOf(bare.streamed),
  };
  const samples = await sampled(samplers, seconds).finally(bare.close);
  const median = (of: keyof typeof samplers) => quantile(samples[of]!, 0.5);
  const addedMs = median("served") - median("inProcess");
  print(system, name, {
    resultBytes: bytes,
    calls: samples.served!.length * calls,
    inProcessMs: rounded(median("inProcess"), 3),
    servedMs: rounded(median("served"), 3),
    addedMs: rounded(addedMs, 3),
    bareMs: rounded(median("bare"), 3),
    bareStreamMs: rounded(median("bareStream"), 3),
    timesBare: rounded(addedMs / median("bare"), 2),
  });
}

/** What serving a tool from another process adds to a call, against a bare unary gRPC call with the same reply. */
export const served: Suite = {
  cases: Object.keys(CASES),
  async run(options) {
    const bare = await startProcess("bare", new URL("bare-grpc.mjs", import.meta.url), { args: [] });
    await withDeployment(options, async (deployment) => {
      await deployment.client.serveTools([fillerTool("served_filler")]);
      for (const name of ["small", "large"] as const)
        if (options.wants(name)) await time(deployment, bare.address, name, options.seconds);
    }).finally(bare.stop);
  },
};
