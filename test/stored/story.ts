// What happens before a sample is taken. Add to it whatever a release begins to store.
import { setTimeout as sleep } from "node:timers/promises";
import { file, image, parts } from "../../sdk/index.js";
import { OTHER_SCOPE, type Stage } from "./stage.js";

const CLERK = { name: "clerk", description: "Looks things up.", model: "fake", tools: ["lookup"] };

export const SUPPORT = {
  name: "support",
  instructions: "Help with orders.",
  model: "fake",
  tools: ["lookup", "ledger", "refund", "ship"],
  subagents: [CLERK],
};

export const COMPANION = {
  name: "companion",
  model: "fake",
  tools: ["remember", "forget", "ledger"],
  skills: [{ name: "tact", description: "How to be kind.", body: "Listen first." }],
  compaction: { contextTokens: 2000 },
};

export const ERASED = { input: 'call clerk {"task": "Forget me."}', idempotencyKey: "order-2" };

const RETURNS = {
  kind: "workflow",
  name: "returns",
  steps: [
    { id: "order", kind: "tool", tool: "lookup" },
    {
      id: "each",
      kind: "foreach",
      items: { $ref: "input.notes" },
      steps: [{ id: "read", kind: "agent", agent: CLERK, input: { $ref: "item" } }],
    },
    { id: "review", kind: "human", when: { equals: [{ $ref: "input.review" }, true] }, question: "Take it back?" },
  ],
  output: { notes: { $ref: "steps.each" }, decision: { $ref: "steps.review", default: "accepted" } },
};

export const KEYED = { input: "call lookup {}", idempotencyKey: "order-1" };

/** The harness's own works only within Vitest. */
async function until(look: () => unknown): Promise<void> {
  while (!(await look())) await sleep(20);
}

/** The scheduler's snapshot is taken after this. */
export async function beforeRestart({ client, root, connectWith }: Stage) {
  const support = await client.publish(SUPPORT, { alias: "support" });
  const returns = await client.publish(JSON.stringify(RETURNS), { alias: "returns" });
  const reaching = async (lifecycle: string, dispatched: Promise<{ runId: string }>) => {
    const { runId } = await dispatched;
    await until(async () => {
      const status = await root.status(runId);
      return status.lifecycle === lifecycle && status.waits.every(({ kind }) => kind !== "child");
    });
    return runId;
  };
  const ask = async (input: string, options = {}) => (await client.ask(support, input, options)).runId;

  const [own, revoked] = [await root.createKey(OTHER_SCOPE), await root.createKey({ service: true })];
  await root.revokeKey(revoked.id);
  const other = connectWith(own.secret);
  await other.publish({ ...CLERK, instructions: "Sei knapp." }, { alias: "own" });

  const first = await ask("My name is Ada.");
  const parent = await ask('call clerk {"task": "call lookup {}"}');
  const interrupted = await reaching("waiting", client.dispatch(support, { input: "call refund {}" }));
  await client.interrupt(interrupted, { reason: "Not wanted.", by: "desk" });
  const approval = await reaching("waiting", client.dispatch(support, { input: 'call refund {"cents": 1250}' }));
  await client.send(approval, "And say when.", { queue: "followUp" });
  const runs = {
    agent: await reaching("settled", client.dispatch("support", KEYED)),
    blob: await ask("call ledger {}"),
    first,
    thread: await ask("call lookup {}", { continues: first }),
    parent,
    child: (await client.report(parent, { childDepth: 1 })).children[0].runId,
    workflow: (await client.ask(returns, { notes: ["torn", "late"], review: false })).runId,
    question: await reaching("waiting", client.dispatch(returns, { input: { notes: ["wet"], review: true } })),
    interrupted,
    approval,
    otherTenant: await reaching("settled", other.dispatch("own", { input: "Grüß Gott." })),
  };
  return { runs, secrets: { own: own.secret, revoked: revoked.secret } };
}

/** This is in the streams' tail, with its blobs in a folder, and ends in the middle of a write. */
export async function afterRestart({ client, effects }: Stage) {
  const ask = async (input: Parameters<typeof client.ask>[1], continues?: string) =>
    (await client.ask(COMPANION, input, { continues })).runId;
  const bytes = Uint8Array.of(0x89, 0x50, 0, 0xff);
  const long = await ask("And then ".repeat(500));
  const compacted = await ask("And so ".repeat(400), long);
  const { runId: erased } = await client.dispatch("support", ERASED);
  const { runId: afterErased } = await client.ask({ hash: "support" }, "Go on.", { continues: erased });
  await client.erase({ runId: erased });
  const runs = {
    long,
    compacted,
    erased,
    afterErased,
    parts: await ask(parts("See these.", image(bytes, "image/png"), file(bytes, "application/pdf", "claim.pdf"))),
    skill: await ask('call load_skill {"name": "tact"}'),
    fileBlob: (await client.ask({ hash: "support" }, "call ledger {}")).runId,
    memory: await ask('call remember {"fact": "Ada likes tea."}'),
    reminded: await ask("What do I like?"),
  };
  const { runId: midCall } = await client.dispatch("support", { input: "call ship {}" });
  await until(() => effects.includes("ship"));
  return { ...runs, midCall };
}
