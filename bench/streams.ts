import assert from "node:assert";
import { createParser } from "eventsource-parser";
import type { Dispatcher } from "undici";
import type { ModelClient } from "../core/model.js";
import type { RoutedCall } from "../services/executor/models/http.js";
import { print, quantile, rounded } from "./figures.js";
import { STREAMS, tokensOf } from "./stream-bytes.js";
import type { Suite } from "./suite.js";

const TOKENS = { small: 50, large: 20_000 };
const ROUNDS = 9;
/** Counted in tokens, as a busy machine compiles less in a given time. */
const WARM_UP_TOKENS = 400_000;

function bareParse(chunks: Buffer[]): void {
  const text = new TextDecoder();
  const parser = createParser({ onEvent: ({ data }) => void (data === "[DONE]" || JSON.parse(data)) });
  for (const chunk of chunks) parser.feed(text.decode(chunk, { stream: true }));
}

/** A whole call, request included, answered from memory: a socket's cost would be the same on both sides and hide the rest. */
function callOf(client: ModelClient, chunks: Buffer[]) {
  const dispatch = (_: unknown, handler: Required<Dispatcher.DispatchHandler>) => {
    const controller = {} as Dispatcher.DispatchController;
    handler.onResponseStart(controller, 200, { "content-type": "text/event-stream" });
    for (const chunk of chunks) handler.onResponseData(controller, chunk);
    handler.onResponseEnd(controller, {});
  };
  const call: RoutedCall = {
    runId: "run",
    scope: { tenant: "bench", principal: "", labels: {} },
    signal: new AbortController().signal,
    onDelta() {},
    http: { dispatcher: async () => ({ dispatch }) as unknown as Dispatcher },
  };
  return () =>
    client.call(
      { model: "m", settings: {}, system: "", tools: [], messages: [{ role: "user", content: "Hi." }] },
      call,
    );
}

async function cpuUsOf(work: () => unknown, forMs: number): Promise<number> {
  const [before, untilMs] = [process.cpuUsage(), performance.now() + forMs];
  let count = 0;
  do {
    await work();
    count++;
  } while (performance.now() < untilMs);
  const { user, system } = process.cpuUsage(before);
  return (user + system) / count;
}

/** The CPU of streaming a reply through each client, against a bare parse of the same bytes. Each event is one read. */
export const streams: Suite = {
  cases: Object.keys(TOKENS),
  async run({ seconds, wants }) {
    const shipped = (await import(
      new URL("../dist/sdk/index.js", import.meta.url).href
    )) as typeof import("../sdk/index.js");
    for (const [size, count] of Object.entries(TOKENS).filter(([name]) => wants(name))) {
      for (const name of Object.keys(STREAMS) as (keyof typeof STREAMS)[]) {
        const tokens = tokensOf(count);
        const chunks = STREAMS[name](tokens).map((event) => Buffer.from(event));
        const call = callOf(shipped[name]({ baseUrl: "http://127.0.0.1/v1" }), chunks);
        assert.equal((await call()).text, tokens.join(""));
        for (let done = 0; done < WARM_UP_TOKENS; done += count) {
          bareParse(chunks);
          await call();
        }
        const [bare, client]: [number[], number[]] = [[], []];
        for (let round = 0; round < ROUNDS; round++) {
          bare.push(await cpuUsOf(() => bareParse(chunks), (seconds * 250) / ROUNDS));
          client.push(await cpuUsOf(call, (seconds * 250) / ROUNDS));
        }
        const [bareUs, clientUs] = [quantile(bare, 0.5), quantile(client, 0.5)];
        print(name, size, {
          tokens: count,
          bareUs: rounded(bareUs),
          clientUs: rounded(clientUs),
          ratio: rounded(clientUs / bareUs, 2),
        });
      }
    }
  },
};
