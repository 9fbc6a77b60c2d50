import { z } from "zod";
import { check } from "../../core/check.js";
import { digestOf } from "../../core/ids.js";
import { FACT_LENGTH_MAX, FACTS_MAX, type Fact } from "../../core/memory.js";
import { retrying } from "../../platform/retry.js";
import type { LogService } from "../../platform/rpc/services.js";
import { tool, type Tool, type ToolContext } from "./tools/tool.js";

/** Whose memory it is, from the Scope of the Run that asks. */
export interface MemoryOwner {
  tenant: string;
  principal: string;
  runId: string;
}

/** Where facts are kept. A call may be repeated after a crash, with the same id. */
export interface MemoryStore {
  /** Oldest first. */
  list(owner: MemoryOwner): Promise<Fact[]>;
  add(owner: MemoryOwner, fact: Fact): Promise<void>;
  remove(owner: MemoryOwner, id: string): Promise<void>;
}

const PATIENCE_MS = 60_000;

function patiently<Result>(call: () => Promise<Result>): Promise<Result> {
  const untilMs = performance.now() + PATIENCE_MS;
  return retrying(call, () => performance.now() < untilMs);
}

/** Beside the logs. The log service takes the owner from the Run's own admission. */
export const logMemory = (log: LogService): MemoryStore => ({
  list: async ({ runId }) => (await patiently(() => log.recall({ runId }))).facts,
  add: async ({ runId }, fact) => void (await patiently(() => log.remember({ runId, fact }))),
  remove: async ({ runId }, id) => void (await patiently(() => log.forget({ runId, id }))),
});

const factsSchema = z.array(z.object({ id: z.string(), text: z.string() }));

export const factsOf = async (store: MemoryStore, owner: MemoryOwner): Promise<Fact[]> =>
  check(factsSchema, await store.list(owner), "The memory store's list");

function ownerOf({ scope: { tenant, principal }, runId }: ToolContext): MemoryOwner {
  // All of a tenant's anonymous users would otherwise share one memory.
  if (!principal) throw new Error("This Run has no principal, so there is nobody to keep a memory of.");
  return { tenant, principal, runId };
}

export function memoryToolsOf(store: MemoryStore): Tool[] {
  const remember = tool({
    name: "remember",
    description: "Keep a fact about this user for later conversations. Write it so that it makes sense alone.",
    effect: "write",
    onCrash: "retry",
    input: z.object({ fact: z.string().trim().min(1).max(FACT_LENGTH_MAX) }),
    async run({ fact }, call) {
      const owner = ownerOf(call);
      const text = fact.toWellFormed();
      const facts = await factsOf(store, owner);
      const known = facts.find((it) => it.text === text);
      if (known) return { id: known.id };
      if (facts.length >= FACTS_MAX) throw new Error(`The memory is full at ${FACTS_MAX} facts. Forget one first.`);
      const id = digestOf(call.id).slice(0, 10);
      await store.add(owner, { id, text });
      return { id };
    },
  });
  const forget = tool({
    name: "forget",
    description: "Remove a fact from your memory of this user, by its id.",
    effect: "write",
    onCrash: "retry",
    input: z.object({ id: z.string().max(256) }),
    async run({ id }, call) {
      const owner = ownerOf(call);
      if (!(await factsOf(store, owner)).some((fact) => fact.id === id))
        return "Your memory holds no fact with that id.";
      await store.remove(owner, id);
      return "Forgotten.";
    },
  });
  return [remember, forget];
}
