import { onTestFinished } from "vitest";
import { z } from "zod";
import { OfferedTool, RunnelServiceDefinition, type ServeToolsRequest } from "../../gen/runnel/v1/runnel.js";
import { RpcClient } from "../../platform/rpc/client.js";
import { tool, type Client, type ServeToolsOptions, type ToolContext, type ToolOptions } from "../../sdk/index.js";
import { calls, gate, until, type Deployment } from "../harness/index.js";

export const DONE = { text: "Done." };

let names = 0;

/** A tool with a name of its own. `starts` is counted in the test's process, which no test kills. */
export function counted(
  run: (input: any, call: ToolContext) => unknown = () => "ok",
  options: Partial<ToolOptions<z.ZodType>> = {},
) {
  const starts: ToolContext[] = [];
  const made = tool({
    name: `served_${++names}`,
    description: "A served tool.",
    effect: "write",
    input: z.looseObject({}),
    ...options,
    run: (input, call) => (starts.push(call), run(input, call)),
  });
  return Object.assign(made, { starts });
}

export const aborted = ({ signal }: ToolContext) =>
  new Promise((_, reject) => signal.addEventListener("abort", () => reject(new Error("Aborted."))));

export async function serve(client: Client, tools: Parameters<Client["serveTools"]>[0], options?: ServeToolsOptions) {
  const server = await client.serveTools(tools, { drainSeconds: 0, ...options });
  onTestFinished(() => server.close());
  return server;
}

/** An agent that calls these tools in one Turn. */
export const caller = (runnel: Deployment, ...tools: { name: string }[]) =>
  runnel.agent([calls(...tools.map(({ name }) => name)), DONE], { tools: [...new Set(tools.map(({ name }) => name))] });

export const offered = (fields: Partial<OfferedTool> = {}) =>
  OfferedTool.create({ name: `raw_${++names}`, description: "A tool.", effect: "write", ...fields });

/** The stream as another language has it. */
export function rawServer(address: string, key: string, tools?: OfferedTool[], capacity = 0) {
  const rpc = new RpcClient("the gateway", address, key);
  onTestFinished(() => rpc.close());
  const heard: any[] = [];
  const ended = gate<Error | undefined>();
  const peer = rpc
    .service(RunnelServiceDefinition)
    .serveTools({ send: ({ message }) => heard.push(message), close: ended.open });
  const send = ($case: string, value: object) => peer.send({ message: { $case, value } } as ServeToolsRequest);
  if (tools) send("offer", { tools, capacity });
  const all = ($case: string) => heard.flatMap((message) => (message.$case === $case ? message.value : []));
  return {
    ended,
    send,
    all,
    cut: () => rpc.close(),
    next: ($case: string, index = 0) => until(() => all($case)[index]),
    answer: (ticket: number, $case: string, value: string, more = false) =>
      send("result", { ticket, outcome: { $case, value }, more }),
  };
}
