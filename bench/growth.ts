import assert from "node:assert/strict";
import { agent } from "runnel-runtime";
import { createLogger } from "../platform/logger.js";
import { openJetStream } from "../platform/storage/jetstream/index.js";
import { withDeployment, type Deployment } from "./deployment.js";
import { print, quantile, rounded } from "./figures.js";
import { Load } from "./load.js";
import { orderOf, replyText } from "./script.mjs";
import type { Suite } from "./suite.js";

const TURNS = 2010;
/** A Turn is timed with this many on each side of it. */
const AROUND = 10;
const ROUNDS = 7;

/** From one tool's start to the next, by the clock that the tool reads. */
async function turns({ system, client }: Deployment): Promise<void> {
  const spec = agent("clocked")
    .model("clocked")
    .tools("clock")
    .limits({ maxTurns: TURNS + 2 })
    .build();
  const samples = { 20: [] as number[], 2000: [] as number[] };
  for (let round = 0; round <= ROUNDS; round++) {
    const { work } = await client.ask(spec, { turns: TURNS + 2 });
    const timesNs = work.flatMap(({ role, content }) =>
      role === "tool" ? BigInt(String(content).split(" ")[0]!) : [],
    );
    assert.equal(timesNs.length, TURNS + 1);
    for (const turn of round === 0 ? [] : ([20, 2000] as const))
      for (let at = turn - AROUND; at < turn + AROUND; at++)
        samples[turn].push(Number(timesNs[at + 1]! - timesNs[at]!) / 1e6);
  }
  const [earlyMs, lateMs] = [quantile(samples[20], 0.5), quantile(samples[2000], 0.5)];
  print(system, "turns", {
    turn20Ms: rounded(earlyMs, 3),
    turn2000Ms: rounded(lateMs, 3),
    ratio: rounded(lateMs / earlyMs, 2),
  });
}

/** The input, the replies, the calls' names and arguments and the results of one reference Run. */
function contentBytesOf(question: string, turns: number): number {
  let bytes = JSON.stringify({ question, turns }).length + turns * replyText(question, 1).length;
  for (let turn = 1; turn < turns; turn++) {
    const orderId = `${question}-${turn}`;
    bytes += "lookup_order".length + JSON.stringify({ orderId }).length + JSON.stringify(orderOf(orderId)).length;
  }
  return bytes;
}

/** All that JetStream counts for its streams of Records: the Commits, and each one's subject, headers and frame. */
async function storedBytesAt(monitorUrl: string): Promise<number> {
  const { account_details: accounts } = await (await fetch(`${monitorUrl}/jsz?accounts=true&streams=true`)).json();
  const streams = accounts.flatMap((account) => account.stream_detail ?? []);
  return streams.reduce((sum, { name, state }) => sum + (name.startsWith("RUNNEL_RECORDS") ? state.bytes : 0), 0);
}

async function bytes({ system, client, nats }: Deployment): Promise<void> {
  const load = await Load.on(client);
  const storage = await openJetStream({ ...nats, monitorUrls: [nats.monitorUrl], logger: createLogger("error") });
  for (const [runs, turns] of [
    [1, 5],
    [256, 5],
    [1, 200],
  ] as const) {
    const before = await storedBytesAt(nats.monitorUrl);
    const questions = Array.from({ length: runs }, (_, n) => `q${process.pid}x${Date.now()}x${n}`);
    let log = 0;
    for (const runId of await Promise.all(questions.map((question) => load.ask(question, turns))))
      for (const { data } of (await storage.read(runId, 0)).commits) log += data.length;
    const stored = (await storedBytesAt(nats.monitorUrl)) - before;
    const content = questions.reduce((sum, question) => sum + contentBytesOf(question, turns), 0);
    const ratios = { logRatio: rounded(log / content, 2), storedRatio: rounded(stored / content, 2) };
    print(system, "bytes", { runs, turns, contentBytes: Math.round(content / runs), ...ratios });
  }
  await storage.close();
}

/** What a long Run costs against a short one, and a log against its content. */
export const growth: Suite = {
  cases: ["turns", "bytes"],
  run: (options) =>
    withDeployment(options, async (deployment) => {
      if (options.wants("turns")) await turns(deployment);
      if (options.wants("bytes")) await bytes(deployment);
    }),
};
