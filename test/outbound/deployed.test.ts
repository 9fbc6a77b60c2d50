import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ListTasksRequest, StreamResponse } from "@a2a-js/sdk";
import { TaskNotCancelableError, TaskNotFoundError, UnsupportedOperationError } from "@a2a-js/sdk/errors";
import pg from "pg";
import { afterAll, describe, expect, test } from "vitest";
import { stringifyJson } from "../../core/json.js";
import { calls, collect, gate, never, sharedDeployment, TENANT, until, WIRINGS } from "../harness/index.js";
import { freePort } from "../harness/program.js";
import { clientOf, officialServer, saying, wire } from "./a2a.js";
import { site } from "./site.js";

const [TOOL_KEY, MODEL_KEY] = ["tool-planted-Zq81", "model-planted-Xw27"];
const shop = await site(({ url, headers }, response) =>
  url === "/hang" ? never : response.writeHead(Number(url.slice(1))).end(`You sent ${headers.authorization}.`),
);
const remote = await officialServer(() => never);
afterAll(() => Promise.all([shop.close(), remote.close()]));

const port = await freePort();
const urlOf = (alias: string) => `http://127.0.0.1:${port}/a2a/${alias}/`;
const runnel = sharedDeployment(WIRINGS.at(-1)!, {
  config: { http: { allow: [shop.host, remote.host] }, secrets: [{ name: "shop", dir: "keys", hosts: [shop.url] }] },
  async env({ RUNNEL_CONFIG: file = "" }) {
    await mkdir(join(dirname(file), "keys"));
    await writeFile(join(dirname(file), "keys", TENANT), TOOL_KEY);
    const config = JSON.parse(await readFile(file, "utf8"));
    config.providers[0].apiKeyEnv = "MODEL_KEY";
    await writeFile(file, JSON.stringify(config));
    return { MODEL_KEY, RUNNEL_LOG_LEVEL: "trace", RUNNEL_A2A_AGENTS: "desk, chat", RUNNEL_HTTP_PORT: String(port) };
  },
});

/** Grants an agent tools that are defined in its Spec. */
function agentWith(script: Parameters<typeof runnel.agent>[0], ...tools: object[]) {
  const agent = runnel.agent(script);
  agent.spec.tools = tools.map((tool) => ({ description: "Does it.", ...tool })) as any;
  return agent;
}

test("a planted secret is in no Record, read model, log line, trace or error", async () => {
  const headers = { authorization: { secret: "shop", prefix: "Bearer " } };
  const tools = [200, 401, 502].map((status) => ({
    kind: "http",
    name: `get${status}`,
    method: "POST",
    url: `${shop.url}/${status}`,
    headers,
  }));
  const script = [calls(...tools.map(({ name }) => name)), { error: { status: 401, message: `Bad key ${MODEL_KEY}` } }];
  const agent = agentWith(script, ...tools);
  const report = await agent.run();
  expect(shop.seen.map(({ headers }) => headers.authorization)).toEqual(Array(3).fill(`Bearer ${TOOL_KEY}`));
  expect(report.toolCalls.map(({ outcome }) => outcome)).toEqual(["ok", "error", "unknown"]);
  expect(report.failure?.message).toContain("Bad key [redacted]");

  const { client } = runnel;
  const error = await collect(client.streamText(report.runId)).catch((error) => [error.message, error.details]);
  const { commits } = await runnel.storage.read(report.runId, 0);
  const stored = commits.map(({ data }) => Buffer.from(data).toString()).join();
  expect(stored).toContain("You sent Bearer [redacted].");
  const found = [stored, report, error, await client.trace(report.runId), await client.list(), agent.requests];
  if (runnel.databaseUrl) {
    const database = new pg.Pool({ connectionString: runnel.databaseUrl });
    const { rows } = await database.query("select * from runnel_runs").finally(() => database.end());
    expect(rows).toHaveLength(1);
    found.push(rows);
  }
  expect(stringifyJson([found, runnel.output])).not.toContain("planted");
});

describe("the official A2A client", () => {
  type Permissions = ("read" | "run" | "approve")[];
  const keyOf = async (tenant = TENANT, permissions: Permissions = ["read", "run", "approve"]) =>
    (await runnel.connect().createKey({ name: "peer", tenant, permissions })).secret;
  const onWire = (events: StreamResponse[]): any[] => events.map((event) => StreamResponse.toJSON(event));
  const byId = (id: string) => ({ id, tenant: "", metadata: undefined });

  async function served(...[script, options]: Parameters<typeof runnel.agent>) {
    const agent = runnel.agent(script, options);
    await runnel.client.publish(agent.spec, { alias: "desk" });
    return { agent, client: await clientOf(urlOf("desk"), await keyOf()) };
  }

  test("streams an answer as it is written, and a retried model call replaces what came before", async () => {
    const [first, second] = [gate(), gate()];
    const { client } = await served(
      ({ tries }) => (tries === 0 ? { text: "Wrong", stall: first, cut: true } : { text: "Right.", stall: second }),
      { description: "Answers.", limits: { retryBackoffSeconds: 0 } },
    );
    expect(await client.getAgentCard()).toMatchObject({ name: "desk", description: "Answers." });
    const events: any[] = [];
    let text = "";
    for await (const event of client.sendMessageStream(saying("Hi."))) {
      const [{ artifactUpdate: update }] = onWire([event]);
      events.push(...onWire([event]));
      if (update) text = (update.append ? text : "") + update.artifact.parts[0].text;
      if (text) (text === "Wrong" ? first : second).open();
    }
    expect(text).toBe("Right.");
    expect(events[0].task.status.state).toBe("TASK_STATE_WORKING");
    expect(events.at(-2).artifactUpdate.lastChunk).toBe(true);
    expect(events.at(-1).statusUpdate.status.state).toBe("TASK_STATE_COMPLETED");
    const { artifacts, history } = wire(await client.getTask(byId(events[0].task.id)));
    expect([...artifacts, ...history].map(({ parts }) => parts[0].text)).toEqual(["Right.", "Hi.", "Right."]);
  });

  test("approves with the Wait's id and the permission, and not with words or from another tenant", async () => {
    const script = [calls(["destructive", { cents: 5 }]), calls(["destructive", { cents: 6 }]), { text: "Done." }];
    const { agent, client } = await served(script, { tools: ["destructive"] });
    const events = onWire(await collect(client.sendMessageStream(saying("Refund."))));
    const taskId = events[0].task.id;
    const waitIn = ({ status }: any) => (
      expect(status.state).toMatch("INPUT_REQUIRED"),
      status.message.parts[1].data.waits[0]
    );
    const wait = waitIn(events.at(-1).statusUpdate ?? events[0].task);
    expect(wait).toMatchObject({ kind: "approval", tool: "destructive", arguments: { cents: 5 } });
    const approval = () => saying({ data: { waitId: wait.waitId, approved: true } }, { taskId });

    for (const part of ["approve", { data: { approved: true } }])
      expect(waitIn(wire(await client.sendMessage(saying(part, { taskId }))))).toEqual(wait);
    const junior = await clientOf(urlOf("desk"), await keyOf(TENANT, ["read", "run"]));
    await expect(junior.sendMessage(approval())).rejects.toThrow('lacks the "approve" permission');
    const other = await clientOf(urlOf("desk"), await keyOf("other"));
    const contextId = events[0].task.contextId;
    for (const attempt of [
      () => other.sendMessage(approval()),
      () => other.getTask(byId(taskId)),
      () => other.getTask({ id: taskId, tenant: TENANT }),
      () => other.cancelTask(byId(taskId)),
      () => collect(other.resubscribeTask(byId(taskId))),
    ])
      await expect(attempt()).rejects.toThrow("AccessDenied");
    await expect(other.sendMessage(saying("Hi.", { contextId }))).rejects.toThrow("no such context");
    expect((await other.listTasks(ListTasksRequest.fromJSON({}))).tasks).toEqual([]);
    await expect(client.sendMessage(saying("Hi.", { contextId }))).rejects.toThrow("has not ended");
    const waiting = await client.listTasks(ListTasksRequest.fromJSON({ status: "TASK_STATE_INPUT_REQUIRED" }));
    expect(waiting.tasks.map(({ id }) => id)).toEqual([taskId]);
    expect(agent.effects).toEqual([]);

    const next = waitIn(wire(await client.sendMessage(approval())));
    expect(waitIn(wire(await client.sendMessage(approval())))).toEqual(next);
    const denial = saying({ data: { waitId: next.waitId, approved: false } }, { taskId });
    expect(wire(await client.sendMessage(denial)).status.state).toBe("TASK_STATE_COMPLETED");
    expect(agent.effects.map(({ input }) => input)).toEqual([{ cents: 5 }]);
  });

  test("answers a subagent's question with text, once", async () => {
    const asking = [calls(["ask_question", { question: "Which?" }]), { text: "Noted." }];
    const child = runnel.agent(asking, { description: "Asks.", tools: ["ask_question"] });
    const { client } = await served([calls([child.spec.name, { task: "Ask." }]), { text: "Done." }], {
      tools: ["ask_question"],
      subagents: [child.spec],
    });
    const { id: taskId, status } = wire(await client.sendMessage(saying("Go.")));
    expect(status.message.parts[0].text).toBe("Which?");
    const answer = saying("Blue.", { taskId });
    for (const message of [answer, answer])
      expect(wire(await client.sendMessage(message)).status.state).toBe("TASK_STATE_COMPLETED");
    expect(child.results).toEqual(["Blue."]);
  });

  test("continues a context, lists its tasks, and starts nothing with a repeated message", async () => {
    const agent = runnel.agent(({ messages }) => ({ text: `${messages.length}` }));
    await runnel.client.publish(agent.spec, { alias: "chat" });
    const client = await clientOf(urlOf("chat"), await keyOf());
    const opening = saying("One.");
    const { contextId } = await client.sendMessage(opening);
    const messages = [opening, saying("Two.", { contextId }), saying("Three.", { contextId })];
    const tasks: any[] = [];
    for (const message of [...messages, ...messages]) tasks.push(wire(await client.sendMessage(message)));
    expect(tasks.map(({ artifacts }) => artifacts[0].parts[0].text).join()).toBe("1,3,5,1,3,5");
    expect(agent.requests).toHaveLength(3);
    const altered = saying("Other.", { contextId, messageId: messages[1].message!.messageId });
    await expect(client.sendMessage(altered)).rejects.toThrow("IdempotencyConflict");
    await expect(client.sendMessage(saying("Late.", { taskId: contextId }))).rejects.toThrow(UnsupportedOperationError);

    const page = await client.listTasks(ListTasksRequest.fromJSON({ pageSize: 2 }));
    const rest = await client.listTasks(ListTasksRequest.fromJSON({ contextId, pageToken: page.nextPageToken }));
    expect([...page.tasks, ...rest.tasks].map(({ id }) => id)).toEqual([2, 1, 0].map((index) => tasks[index].id));
    expect([page.totalSize, rest.nextPageToken]).toEqual([3, ""]);
    await expect(client.cancelTask(byId(contextId))).rejects.toThrow(TaskNotCancelableError);
    await expect(client.getTask(byId("nothing"))).rejects.toThrow(TaskNotFoundError);
  });

  test("sends a workflow data with a long integer, and learns of a failure", async () => {
    const steps = [{ id: "echo", kind: "map", value: { $ref: "input.order" } }];
    await runnel.client.publish({ kind: "workflow", name: "echo", steps } as any, { alias: "desk" });
    const post = (body: string, headers: object = {}) =>
      fetch(urlOf("desk"), {
        method: "POST",
        body,
        headers: { authorization: `Bearer ${runnel.key}`, "a2a-version": "1.0", ...headers },
      });
    const send = async (data: string) => {
      const params = `{"tenant":"${TENANT}","message":{"messageId":"${crypto.randomUUID()}","parts":[{"data":${data}}]}}`;
      return (await post(`{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":${params}}`)).text();
    };
    expect(await send('{"order":{"id":9007199254740993123}}')).toContain('"parts":[{"data":{"id":9007199254740993123}');
    expect(await send("{}")).toMatch(/TASK_STATE_FAILED.*BadValue/);

    expect((await post("{}", { authorization: "Bearer wrong" })).status).toBe(401);
    for (const body of ["{", "[]", "null", '{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{}}'])
      expect(await (await post(body)).json(), body).toMatchObject({ error: { code: -32602 } });
    expect(await (await post("{}", { "a2a-version": "0.3" })).json()).toMatchObject({ error: { code: -32009 } });
    expect((await fetch(`${urlOf("unlisted")}.well-known/agent-card.json`)).status).toBe(404);
  });

  test("subscribes again and cancels after the gateway has been restarted", async () => {
    const { agent, client } = await served({ stall: true });
    const stream = client.sendMessageStream(saying("Think."));
    const { id } = onWire([(await stream.next()).value!])[0].task;
    await until(() => agent.requests.length);
    const ending = collect(stream).catch((error) => error.message);
    await runnel.programs.gateway.kill("SIGTERM");
    expect(await ending).toContain("Unavailable");
    await runnel.programs.gateway.start();

    const again = client.resubscribeTask(byId(id));
    expect(onWire([(await again.next()).value!])[0].task.status.state).toBe("TASK_STATE_WORKING");
    expect(wire(await client.cancelTask(byId(id))).status.state).toBe("TASK_STATE_CANCELED");
    expect(onWire(await collect(again)).at(-1).statusUpdate.status.state).toBe("TASK_STATE_CANCELED");
    await agent.requests.at(-1)!.closed;
  });
});

test("an executor that is killed sends no second write and starts no second remote task", async () => {
  const agents = [
    { kind: "http", name: "it", method: "POST", url: `${shop.url}/hang` },
    { kind: "a2a", name: "it", url: remote.url },
  ].map((tool) => agentWith([calls(["it", { message: "Work." }]), { text: "Done." }], tool));
  const runs = await Promise.all(agents.map((agent) => agent.dispatch()));
  const sent = () => [shop.seen.filter(({ url }) => url === "/hang").length, remote.calls("SendMessage").length];
  await until(() => sent().every(Boolean));
  await runnel.programs.executor.kill();
  await runnel.programs.executor.start();
  for (const run of runs)
    expect(await run.settled()).toMatchObject({ terminalState: "completed", toolCalls: [{ outcome: "unknown" }] });
  expect(sent()).toEqual([1, 1]);
});
