import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import { z } from "zod";
import { FakeModel } from "../../sdk/fake-model.js";
import { session, type SessionOptions } from "../../sdk/session.js";
import { tool } from "../../services/executor/tools/tool.js";

export const tools = [
  tool({
    name: "lookup",
    description: "Finds an order.",
    effect: "read",
    input: z.looseObject({}),
    run: (input) => ({ found: input }),
  }),
  tool({
    name: "refund",
    description: "Refunds.",
    effect: "destructive",
    input: z.looseObject({}),
    run: () => "refunded",
  }),
  tool({
    name: "broken",
    description: "Fails.",
    effect: "read",
    input: z.looseObject({}),
    run: () => Promise.reject(new Error("secret trouble")),
  }),
];

export const agent = (name: string, more: object = {}): any => ({ name, model: "fake", ...more });
export const support = agent("support", { instructions: "Help with secrets.", tools: ["lookup", "refund", "broken"] });
export const calls = (name: string, input: object | string = {}) => ({ toolCalls: [{ name, arguments: input }] });

/** Calls the tool that the input names, if it names one, and then answers. */
export const obedient = () =>
  new FakeModel(({ messages }) => {
    const name = tools.find((known) => known.name === messages.at(-1)!.content)?.name;
    return name ? calls(name, { order: "secret order" }) : { text: "secret answer" };
  });

export async function open(model: FakeModel, options: SessionOptions = {}) {
  const client = await session(model, { tools, ...options });
  onTestFinished(() => client.close());
  return client;
}

export async function start(client: any, spec: object, input: unknown, options: object = {}): Promise<string> {
  return (await client.dispatch(await client.publish(spec), { input, ...options })).runId;
}

export async function settled(client: any, runId: string): Promise<string> {
  for await (const _ of client.stream(runId));
  return runId;
}

export async function waitOf(client: any, runId: string) {
  await expect.poll(async () => (await client.status(runId)).lifecycle).toBe("waiting");
  return (await client.status(runId)).waits[0];
}

export const flat = (run: any): any[] => [run, ...run.child_runs.flatMap(flat)];
export const outline = (run: any): any =>
  run.child_runs.length > 0 ? { [run.name]: run.child_runs.map(outline) } : run.name;

const SEGMENT = /^\d{8}T\d{12}Z[0-9a-f]{8}-[0-9a-f]{4}-[1-8][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/;

/** The rules by which LangSmith refuses a run. */
export function brokenRule(run: any): string | undefined {
  const segments: string[] = run.dotted_order.split(".");
  const ids = segments.map((segment) => segment.slice(22));
  const times = segments.map((segment) => segment.slice(0, 22));
  if (!segments.every((segment) => SEGMENT.test(segment))) return "a segment is malformed";
  if (ids.at(-1) !== run.id || ids.at(-2) !== run.parent_run_id) return "it does not end with its parent and itself";
  if (ids[0] !== run.trace_id) return "it does not begin with its trace";
  if (String(times.toSorted()) !== String(times)) return "a child starts before its parent";
  const start = typeof run.start_time === "string" ? run.start_time : new Date(run.start_time).toISOString();
  if (!times.at(-1)!.startsWith(start.replace(/[-:.Z]/g, ""))) return "its start_time is another";
  return run.end_time < Date.parse(start) ? "it ends before it starts" : undefined;
}

export interface Received {
  method: string;
  url: string;
  headers: IncomingHttpHeaders;
  body: Buffer;
}
type Answer = number | { status: number; headers?: Record<string, string>; body?: string };

export async function listen(answer: (request: Received) => Answer | Promise<Answer>) {
  const requests: Received[] = [];
  const server = createServer(async (incoming, response) => {
    const body = await buffer(incoming).catch(() => undefined);
    if (!body) return;
    const request = { method: incoming.method!, url: incoming.url!, headers: incoming.headers, body };
    requests.push(request);
    const given = await answer(request);
    const reply = typeof given === "number" ? { status: given } : given;
    response.writeHead(reply.status, reply.headers).end(reply.body ?? "{}");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    server.closeAllConnections();
  });
  return { requests, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

/** Takes one create and one update of each run. It refuses a whole batch for one repeat, which is the worst case. */
export async function langSmith() {
  const [created, updated] = [new Map<string, any>(), new Map<string, any>()];
  const server = {
    created,
    updated,
    conflicts: 0,
    faults: [] as string[],
    /** Answers in the server's place, unless it gives nothing. */
    before: undefined as undefined | ((request: Received) => Answer | undefined | Promise<Answer | undefined>),
    /** Answers after the batch has been stored. */
    after: undefined as undefined | (() => Answer | Promise<Answer>),
    runs: () => [...created.values()].map((run) => ({ ...run, ...updated.get(run.id) })),
    ended: () => server.runs().filter((run) => run.end_time),
  };
  const { requests, url } = await listen(async (request) => {
    const instead = await server.before?.(request);
    if (instead) return instead;
    const { post, patch } = JSON.parse(request.body.toString());
    const faults = [...post, ...patch].flatMap((run) => brokenRule(run) ?? []);
    if (faults.length > 0) return (server.faults.push(...faults), 400);
    if (post.some(({ id }: any) => created.has(id)) || patch.some(({ id }: any) => updated.has(id)))
      return (server.conflicts++, 409);
    for (const run of post) created.set(run.id, run);
    for (const run of patch) updated.set(run.id, run);
    return server.after?.() ?? 202;
  });
  return Object.assign(server, {
    requests,
    url,
    options: { url, apiKey: "lsv2-key-1", project: "shop", content: true },
  });
}
