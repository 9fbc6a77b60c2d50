import { connect } from "nats";
import { expect, onTestFinished } from "vitest";
import { subscribe, type RunCommit, type SubscriberCredentials } from "../../sdk/index.js";
import { until, type Deployment } from "../harness/index.js";

/** Follows a subscriber until the test ends. `ended` gives the error that stopped it. */
export function follow(credentials: SubscriberCredentials, handler: (commit: RunCommit) => unknown = () => {}) {
  const commits: RunCommit[] = [];
  const stop = new AbortController();
  const keep = async (commit: RunCommit) => (await handler(commit), commits.push(commit));
  const ended = subscribe(credentials, keep, { signal: stop.signal }).catch((error) => error);
  onTestFinished(async () => (stop.abort(), void (await ended)));
  const seqsOf = (runId: string) =>
    commits.flatMap((commit) => (commit.runId === runId ? commit.records.map(({ seq }) => seq) : []));
  const sawEnd = (runId: string) =>
    until(() => commits.some((commit) => commit.runId === runId && commit.records.at(-1)!.type === "run_settled"));
  return { commits, ended, seqsOf, sawEnd };
}

/** A plain NATS client with a subscriber's credentials. */
export async function rawClient({ url, user, password, inboxPrefix }: SubscriberCredentials) {
  const nats = await connect({ servers: url.split(","), user, pass: password, inboxPrefix, reconnect: false });
  onTestFinished(() => nats.close());
  return nats;
}

/** Tries every way in which one tenant's credentials could reach further, on a deployment that is otherwise idle. */
export async function expectConfined(runnel: Deployment): Promise<void> {
  const agent = runnel.agent({ text: "Done." });
  const create = (tenant: string) =>
    runnel.client.createSubscriber({ name: "confined", tenant, onlyNew: true, inFlight: 99 });
  const [{ credentials: own }, other] = [await create("own"), await create("other")];
  const [mine, theirs] = [
    await agent.run({ scope: { tenant: "own" } }),
    await agent.run({ scope: { tenant: "other" } }),
  ];
  const [stream] = own.streams;
  const backlog = async () => (await runnel.client.listSubscribers()).find(({ id }) => id === other.id)!.backlog;
  const before = [await runnel.client.records(theirs.runId, { scope: { tenant: "other" } }), await backlog()];
  const nats = await rawClient(own);

  const subjectOf = (runId: string, tenant: string) =>
    `runnel.records.${parseInt(runId.slice(-2), 16) % 64}.${tenant}.${runId}`;
  const writes = [
    subjectOf(theirs.runId, "other"),
    subjectOf(mine.runId, "own"),
    `$JS.API.STREAM.PURGE.${stream}`,
    `$JS.API.STREAM.DELETE.${stream}`,
    `$JS.API.CONSUMER.DELETE.${stream}.${other.credentials.consumer}`,
    "$JS.API.STREAM.PURGE.RUNNEL_KEYS",
  ];
  const reads = [
    `$JS.API.STREAM.MSG.GET.${stream}`,
    `$JS.API.DIRECT.GET.${stream}`,
    `$JS.API.DIRECT.GET.${stream}.${writes[0]}`,
    `$JS.API.DIRECT.GET.RUNNEL_KEYS.runnel.synced`,
    `$JS.API.CONSUMER.MSG.NEXT.${stream}.${other.credentials.consumer}`,
    `$JS.API.CONSUMER.CREATE.${stream}.${own.consumer}`,
    `$JS.API.CONSUMER.DURABLE.CREATE.${stream}.${own.consumer}`,
    "$JS.API.INFO",
    "$SYS.REQ.USER.AUTH",
  ];
  for (const subject of [...writes, ...reads])
    await expect(nats.request(subject, '{"seq":1}'), subject).rejects.toThrow("Permissions Violation");
  for (const subject of [">", "runnel.>", "_INBOX.>", `${other.credentials.inboxPrefix}.>`, "$SYS.>"]) {
    const refusal = await new Promise((callback) => nats.subscribe(subject, { callback }));
    expect(String(refusal), subject).toContain("Permissions Violation");
  }
  for (const body of ['{"seq":1}', JSON.stringify({ last_by_subj: writes[0] }), '{"multi_last":[">"]}'])
    expect((await nats.request(`$JS.API.DIRECT.GET.${stream}.runnel.synced`, body)).data).toHaveLength(0);

  // What it may ask, with each answer sent where it would be a write: a Commit, a status with no body, and JSON.
  const pull = `$JS.API.CONSUMER.MSG.NEXT.${stream}.${own.consumer}`;
  for (const reply of writes) {
    nats.publish(pull, '{"batch":1,"no_wait":true}', { reply });
    nats.publish(`$JS.API.DIRECT.GET.${stream}.runnel.synced`, "", { reply });
    nats.publish(`$JS.API.CONSUMER.INFO.${stream}.${own.consumer}`, "", { reply });
  }
  const later = await agent.run({ scope: { tenant: "own" } });
  const reader = follow(own);
  await reader.sawEnd(later.runId);
  expect(new Set(reader.commits.map(({ scope }) => scope.tenant))).toEqual(new Set(["own"]));
  expect([await runnel.client.records(theirs.runId, { scope: { tenant: "other" } }), await backlog()]).toEqual(before);
  expect(await runnel.run(mine.runId, "own").settled()).toEqual(mine);
}
