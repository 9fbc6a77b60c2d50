import { EventEmitter, once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";

/** One model call, whose tokens the benchmark sends as it likes. */
export interface ProviderCall {
  token(text: string): void;
  finish(): void;
  /** When its connection closed, by `performance.now()`. */
  closedMs: Promise<number>;
}

export interface Provider {
  url: string;
  /** Ask before causing the call. */
  nextCall(): Promise<ProviderCall>;
  close(): void;
}

function callOn(response: ServerResponse): ProviderCall {
  const write = (delta: object, finish: string | null) =>
    response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason: finish }] })}\n\n`);
  response.writeHead(200, { "content-type": "text/event-stream" });
  return {
    token: (content) => void write({ content }, null),
    finish() {
      write({}, "stop");
      response.end("data: [DONE]\n\n");
    },
    closedMs: once(response, "close").then(() => performance.now()),
  };
}

/** An OpenAI-protocol server inside the benchmark, so that both ends of a delay are read from one clock. */
export async function startProvider(): Promise<Provider> {
  const calls = new EventEmitter();
  const server = createServer((request, response) => {
    request.resume().once("end", () => calls.emit("call", callOn(response)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    nextCall: async () => (await once(calls, "call"))[0] as ProviderCall,
    close: () => server.close().closeAllConnections(),
  };
}
