import { expect, onTestFinished, test } from "vitest";
import { localStore, openaiCompatible, session } from "../../sdk/index.js";
import { startProvider } from "../models/provider.js";
import { scratchFolder } from "../servers/scratch-folder.js";
import { child, flow, foreach, objectOf, range, ref } from "./specs.js";

const ITEMS = 5000;
const REQUESTS_PER_SECOND = 250;
/** Below a `foreach`'s concurrency, so that a slow machine meets the limit too. */
const BURST = 8;

test(
  "5,000 agent Steps finish under default limits against a provider that answers 429",
  { timeout: 400_000 },
  async () => {
    const answered: number[] = [];
    let [allowance, sinceMs, refused] = [BURST, performance.now(), 0];
    const provider = await startProvider(({ body }, reply) => {
      const nowMs = performance.now();
      allowance = Math.min(BURST, allowance + ((nowMs - sinceMs) * REQUESTS_PER_SECOND) / 1000);
      sinceMs = nowMs;
      if (allowance < 1) return (refused++, reply.fail(429, { error: { message: "Slow down." } }));
      allowance--;
      const item = Number(body.messages.at(-1).content);
      answered.push(item);
      return reply
        .text(JSON.stringify({ double: 2 * item }))
        .usage(10, 5)
        .finish();
    });
    const folder = await scratchFolder();
    const client = await session(openaiCompatible({ baseUrl: provider.baseUrl }), { store: localStore(folder.path) });
    onTestFinished(() => client.close().finally(provider.close).finally(folder.remove));

    const doubler = { name: "doubler", model: "any", outputSchema: objectOf({ double: "integer" }) };
    const spec = flow([foreach("each", ref("input"), [child("double", doubler, ref("item"))])]);
    const { runId, output } = await client.ask(spec, range(ITEMS));

    expect(output).toEqual(range(ITEMS).map((item) => ({ double: 2 * item })));
    expect(answered.sort((a, b) => a - b)).toEqual(range(ITEMS));
    expect(refused).toBeGreaterThan(50);
    expect((await client.report(runId)).totals).toMatchObject({
      modelCalls: ITEMS + refused,
      usage: { input: 10 * ITEMS, output: 5 * ITEMS },
    });
  },
);
