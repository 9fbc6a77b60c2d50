import { onTestFinished } from "vitest";
import { OfferedTool, RunnelServiceDefinition } from "../../gen/runnel/v1/runnel.js";
import { RpcClient } from "../../platform/rpc/client.js";
import type { Permission } from "../../sdk/index.js";
import { calls, collect, TENANT, type Deployment } from "../harness/index.js";
import { approve, endOf } from "./observe.js";

export type Method = keyof typeof RunnelServiceDefinition.methods;

export const METHODS = Object.keys(RunnelServiceDefinition.methods) as Method[];

/** How a method ends for a key that may call it, where the request needs something that is not there. */
const LET_IN: Partial<Record<Method, string>> = {
  signIn: "WaitNotFound",
  createSubscriber: "ConfigError",
  listSubscribers: "ConfigError",
  removeSubscriber: "ConfigError",
};

export const forEveryMethod = (end: (method: Method) => string) =>
  Object.fromEntries(METHODS.map((method) => [method, end(method)]));

/** The gateway as a client in another language has it, without the SDK's checks. An empty key sends none. */
export function rawGateway({ address, key: serviceKey }: Deployment, key = serviceKey) {
  const rpc = new RpcClient("the gateway", address, key);
  onTestFinished(() => rpc.close());
  return rpc.service(RunnelServiceDefinition);
}

function offerTo(gateway: ReturnType<typeof rawGateway>): Promise<unknown> {
  return new Promise((send, close) => {
    const tools = [OfferedTool.create({ name: "offered", description: "A tool." })];
    gateway.serveTools({ send, close }).send({ message: { $case: "offer", value: { tools, capacity: 1 } } });
  });
}

/**
 * Calls every method about a new Run of `TENANT`, each with a request that succeeds if the key may make it, and tells
 * how each ended. `held` are the permissions that it tries to hand on.
 */
export async function endsOfEveryMethod(
  runnel: Deployment,
  keyFor: (runId: string) => Promise<string>,
  held: Permission[] = ["read"],
): Promise<Record<string, string>> {
  const agent = runnel.agent([calls("destructive"), { text: "Done." }], { tools: ["destructive"] });
  const run = await agent.dispatch();
  await approve(runnel.client, run);
  const { runId, versionHash, waits } = await run.settled();
  const spec = JSON.stringify(agent.spec);
  const dispatch = { version: versionHash, continues: runId };
  const requests: Partial<Record<Method, object>> = {
    publish: { spec },
    validate: { spec },
    dispatch,
    ask: { dispatch },
    fetch: { request: { $case: "report", value: { runId } } },
    resume: { runId, waitId: waits[0].id, approved: true },
    send: { runId, message: { text: "More." }, queue: "nextRun" },
    signIn: { url: `?code=c&state=${"0".repeat(32)}.s` },
    // Another Run, or the other calls would find theirs gone.
    erase: { subject: { $case: "runId", value: (await runnel.agent({ text: "Done." }).run()).runId } },
    createSubscriber: { name: "billing", tenant: TENANT },
    createKey: { tenant: TENANT, permissions: held },
    revokeKey: { id: (await runnel.client.createKey({ tenant: TENANT })).id },
  };
  const gateway = rawGateway(runnel, await keyFor(runId));
  const ends = METHODS.map(async (method) => {
    if (method === "serveTools") return [method, await endOf(offerTo(gateway))];
    const { requestType, responseStream } = RunnelServiceDefinition.methods[method];
    const reply = (gateway[method] as any)((requestType as any).create(requests[method] ?? { runId }));
    const end = await endOf(responseStream ? collect(reply) : reply);
    return [method, end === LET_IN[method] ? "ok" : end];
  });
  return Object.fromEntries(await Promise.all(ends));
}
