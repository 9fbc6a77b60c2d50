import assert from "node:assert/strict";
import { once } from "node:events";
import { request, type IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { createParser } from "eventsource-parser";
import type { Client, Version } from "runnel-runtime";
import type { Provider } from "./provider.js";

const TOKENS_PER_CALL = 100;
/** 200 tokens a second, which is a fast model. */
const TOKEN_GAP_MS = 5;

/** Causes one model call and hands on its text as it arrives. Resolves when the call is over. */
export type Viewer = (onText: (text: string) => void) => Promise<void>;

export function watchViewer(client: Client, version: Version): Viewer {
  return async (onText) => {
    const { runId } = await client.dispatch(version, { input: "Count." });
    for await (const event of client.watch(runId)) if (event.type === "delta") onText(event.text);
    assert((await client.answer(runId)).finished, `Run ${runId} did not complete`);
  };
}

export function relayViewer(address: string): Viewer {
  return async (onText) => {
    const [events] = (await once(request(`http://${address}`, { method: "POST" }).end(), "response")) as [
      IncomingMessage,
    ];
    const parser = createParser({
      onEvent: ({ data }) => data === "[DONE]" || onText(JSON.parse(data).choices[0].delta.content ?? ""),
    });
    for await (const chunk of events.setEncoding("utf8")) parser.feed(chunk);
  };
}

/** How long each token of one call took from the provider's write to the viewer. */
export async function tokenDelaysMs(provider: Provider, view: Viewer): Promise<number[]> {
  const sentMs: number[] = [];
  const delaysMs: number[] = [];
  let onAttached: () => void;
  const attached = new Promise<void>((resolve) => (onAttached = resolve));
  const speaking = provider.nextCall().then(async (call) => {
    for (let token = 0; token <= TOKENS_PER_CALL; token++) {
      sentMs.push(performance.now());
      call.token(`${token} `);
      // The first token only shows that the viewer is there.
      await attached;
      await sleep(TOKEN_GAP_MS);
    }
    call.finish();
  });
  const viewing = view((text) => {
    const nowMs = performance.now();
    for (const token of text.match(/\d+/g) ?? []) {
      assert.equal(Number(token), delaysMs.length, "a token came out of order");
      delaysMs.push(nowMs - sentMs[delaysMs.length]!);
      onAttached();
    }
  });
  await Promise.all([speaking, viewing.then(() => assert.equal(delaysMs.length, TOKENS_PER_CALL + 1))]);
  return delaysMs.slice(1);
}
