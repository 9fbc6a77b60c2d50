import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { agent, type Client, type Version } from "runnel-runtime";
import { withDeployment } from "./deployment.js";
import { print, quantile, rounded } from "./figures.js";
import type { Suite, SuiteOptions } from "./suite.js";

/** Their messages differ in length, so that they are at different points between two summaries. */
const THREADS = 24;
const WINDOWS = { "small-window": 2000, "large-window": 200_000 };
const FACT = "FACT-7391";

/** Refuses what is over its window, and otherwise says whether it can see the fact. */
async function startProvider(windowTokens: number) {
  const provider = { url: "", firstMs: 0, close: () => server.close().closeAllConnections() };
  const server = createServer((request, response) => {
    provider.firstMs ||= performance.now();
    void text(request).then((body) => {
      const usage = { prompt_tokens: Math.ceil(body.length / 4), completion_tokens: 5 };
      if (usage.prompt_tokens > windowTokens)
        return response.writeHead(400).end('{"error":{"code":"context_length_exceeded","message":"Too long."}}');
      const seen = body.includes(FACT);
      const content = body.includes("<conversation>") ? (seen ? FACT : "Nothing.") : String(seen);
      const chunk = { choices: [{ index: 0, delta: { content }, finish_reason: "stop" }], usage };
      response.writeHead(200, { "content-type": "text/event-stream" });
      return response.end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  provider.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
  return provider;
}

async function say(client: Client, version: Version, input: string, continues?: string): Promise<string> {
  const { runId } = await client.dispatch(version, { input, continues });
  let said = "";
  for await (const words of client.streamText(runId)) said += words;
  assert.equal(said, "true", "the first message's fact was lost");
  return runId;
}

/** Gives each message's Run. */
async function chatOf(client: Client, version: Version, length: number, words: number): Promise<string[]> {
  const runs = [await say(client, version, `The code is ${FACT}.`)];
  while (runs.length < length) runs.push(await say(client, version, "word ".repeat(words), runs.at(-1)));
  return runs;
}

async function measure(name: keyof typeof WINDOWS, { five, profileDir }: SuiteOptions): Promise<void> {
  const provider = await startProvider(WINDOWS[name]);
  await withDeployment({ five, profileDir, providerUrl: provider.url }, async (deployment) => {
    const spec = agent("chat").model("provider").compaction({ contextTokens: WINDOWS[name] }).build();
    const version = await deployment.client.publish(spec);
    const threads = await Promise.all(
      Array.from({ length: THREADS }, (_, n) => chatOf(deployment.client, version, 499, 40 + 2 * n)),
    );
    for (const restarted of [false, true]) {
      if (restarted) await deployment.restart();
      // Another Thread warms the code, and none of the logs that are timed.
      await chatOf(deployment.client, version, 300, 40);
      const samples = { 20: [] as number[], 500: [] as number[] };
      for (const runs of threads) {
        for (const message of [20, 500] as const) {
          provider.firstMs = 0;
          const startMs = performance.now();
          await say(deployment.client, version, "And now?", runs[message - 2]);
          samples[message].push(provider.firstMs - startMs);
        }
      }
      const [earlyMs, lateMs] = [quantile(samples[20], 0.5), quantile(samples[500], 0.5)];
      const figures = { message20Ms: rounded(earlyMs), message500Ms: rounded(lateMs) };
      print(deployment.system, name, { restarted, ...figures, ratio: rounded(lateMs / earlyMs, 2) });
    }
  }).finally(provider.close);
}

/** From `dispatch` to the provider's first request, early and late in a Thread. */
export const chat: Suite = {
  cases: Object.keys(WINDOWS),
  async run(options) {
    for (const name of Object.keys(WINDOWS) as (keyof typeof WINDOWS)[])
      if (options.wants(name)) await measure(name, options);
  },
};
