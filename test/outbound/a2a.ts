import { AgentCard, SendMessageRequest, Task, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory } from "@a2a-js/sdk/client";
import {
  AgentEvent,
  DefaultRequestHandler,
  InMemoryTaskStore,
  JsonRpcTransportHandler,
  ServerCallContext,
} from "@a2a-js/sdk/server";
import { site } from "./site.js";

/** The official client. */
export function clientOf(url: string, key: string) {
  const fetchImpl = (to: any, init: any) =>
    fetch(to, { ...init, headers: { ...init.headers, authorization: `Bearer ${key}` } });
  return new ClientFactory({ transports: [new JsonRpcTransportFactory({ fetchImpl })] }).createFromUrl(url);
}

/** A request to send one part, written as on the wire. */
export const saying = (part: string | object, message: object = {}, request: object = {}) =>
  SendMessageRequest.fromJSON({
    message: {
      messageId: crypto.randomUUID(),
      role: "ROLE_USER",
      parts: [typeof part === "string" ? { text: part } : part].flat(),
      ...message,
    },
    ...request,
  });

export const wire = (task: unknown): any => Task.toJSON(task as Task);

/** What a task comes to: its state without the prefix, and the parts of its status and of its artifact. */
type Ending = { state: string; says?: object[]; gives?: object[] };

/** The official server on loopback. `work` is given each message as it is on the wire. */
export async function officialServer(work: (message: any) => Ending | Promise<Ending>, endpoint?: string) {
  const cancelled: string[] = [];
  const contexts = new Map<string, string>();
  const update = (taskId: string, state: string, parts?: object[]) =>
    AgentEvent.statusUpdate(
      TaskStatusUpdateEvent.fromJSON({
        taskId,
        contextId: contexts.get(taskId),
        status: { state: `TASK_STATE_${state}`, message: parts && { messageId: crypto.randomUUID(), parts } },
      }),
    );
  const server = await site(async ({ method, body }, response) => {
    const answer = method === "GET" ? AgentCard.toJSON(card) : await rpc.handle(body, new ServerCallContext());
    response.setHeader("content-type", "application/json").end(JSON.stringify(answer));
  });
  const card = AgentCard.fromJSON({
    name: "remote",
    capabilities: {},
    supportedInterfaces: [{ url: endpoint ?? `${server.url}/rpc`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
  });
  const rpc = new JsonRpcTransportHandler(
    new DefaultRequestHandler(card, new InMemoryTaskStore(), {
      async execute({ taskId, contextId, task, request }, bus) {
        contexts.set(taskId, contextId);
        const fresh = { id: taskId, contextId, status: { state: "TASK_STATE_WORKING" } };
        bus.publish(AgentEvent.task(task ? { ...task, status: Task.fromJSON(fresh).status } : Task.fromJSON(fresh)));
        const { state, says, gives } = await work((SendMessageRequest.toJSON(request) as any).message);
        const [artifact] = Task.fromJSON({ artifacts: [{ artifactId: "a", parts: gives }] }).artifacts;
        if (gives) bus.publish(AgentEvent.artifactUpdate({ taskId, contextId, artifact } as any));
        bus.publish(update(taskId, state, says));
      },
      async cancelTask(taskId, bus) {
        cancelled.push(taskId);
        bus.publish(update(taskId, "CANCELED"));
      },
    }),
  );
  const calls = (method: string) => server.seen.filter(({ body }) => body.includes(`"method":"${method}"`));
  return { ...server, cancelled, calls };
}
