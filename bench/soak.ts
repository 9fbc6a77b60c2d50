import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { agent, workflow, type Client } from "runnel-runtime";
import { withDeployment } from "./deployment.js";
import { print, rounded } from "./figures.js";
import { approvalToStartMs, REFUNDER } from "./refund.js";
import { replyText } from "./script.mjs";
import type { Suite } from "./suite.js";

const REPORTS = 10;
/** Each kind of work begins at most this often, so that the disk lasts. */
const GAP_MS = 40;

const AGENT = agent("reference").model("reference").tools("lookup_order").build();
const PARENT = workflow("parent")
  .foreach(
    "each",
    ({ input }) => input as never,
    (steps) => steps.agent("one", AGENT, ({ item }) => item),
  )
  .build();

async function kindsOf(client: Client): Promise<((question: string) => Promise<unknown>)[]> {
  const [reference, parent, refunder] = await Promise.all(
    [AGENT, PARENT, REFUNDER].map((spec) => client.publish(spec)),
  );
  return [
    async (question) => {
      const { runId, text } = await client.ask(reference!, { question, turns: 5 });
      assert.equal(text, replyText(question, 5));
      await Promise.all([client.status(runId), client.report(runId), client.thread(runId)]);
    },
    async (question) => {
      const { runId } = await client.dispatch(reference!, { input: { question, turns: 3 } });
      for await (const _ of client.watch(runId));
    },
    async (question) => {
      const { runId } = await client.dispatch(reference!, { input: { question, turns: 40 } });
      for await (const { seq } of client.stream(runId)) if (seq > 6) break;
      await client.interrupt(runId);
    },
    (question) =>
      client.ask(
        parent!,
        [1, 2].map((turns) => ({ question, turns })),
      ),
    async (input) => approvalToStartMs(client, (await client.dispatch(refunder!, { input })).runId),
    () => sleep(1000).then(() => client.list({ pageSize: 20 })),
  ];
}

/** Mixed work for `--count` minutes, with each process's memory along the way. Its bounded caches fill early on. */
export const soak: Suite = {
  cases: ["soak"],
  run: ({ count: minutes = 30, ...options }) =>
    withDeployment(options, async ({ system, client, processes }) => {
      let rounds = 0;
      let going = true;
      const working = Promise.all(
        (await kindsOf(client)).map(async (kind) => {
          while (going) await Promise.all([kind(`soak-${rounds++}`), sleep(GAP_MS)]);
        }),
      );
      for (let report = 1; report <= REPORTS; report++) {
        await Promise.race([working, sleep((minutes * 60_000) / REPORTS)]);
        for (const { name, memory } of processes) {
          const { liveBytes, residentBytes } = await memory();
          const figures = { liveMb: rounded(liveBytes / 1e6), residentMb: rounded(residentBytes / 1e6) };
          print(system, "soak", { minute: rounded((minutes * report) / REPORTS), rounds, process: name, ...figures });
        }
      }
      going = false;
      await working;
    }),
};
