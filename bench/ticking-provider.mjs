// An OpenAI-protocol server that sends each open call 20 tokens a second, spread evenly, until it gets a DELETE.
import { createServer } from "node:http";

const GAP_MS = 50;
const SLOTS = 10;
const slots = Array.from({ length: SLOTS }, () => new Map());
const eventOf = (delta, finish) =>
  `data: ${JSON.stringify({ id: "chatcmpl-0123456789", object: "chat.completion.chunk", created: 1700000000, model: "provider", choices: [{ index: 0, delta, finish_reason: finish }] })}\n\n`;
const TOKENS = Array.from({ length: 10 }, (_, digit) => eventOf({ content: ` tk${digit}` }, null));
let calls = 0;

const server = createServer((request, response) => {
  request.resume();
  if (request.method !== "DELETE") {
    slots[calls++ % SLOTS].set(response.writeHead(200, { "content-type": "text/event-stream" }), 0);
    return;
  }
  for (const slot of slots) {
    for (const open of slot.keys()) open.end(`${eventOf({}, "stop")}data: [DONE]\n\n`);
    slot.clear();
  }
  response.end();
});

// Ticks that a busy machine has missed are made up, so the rate holds.
let ticks = 0;
const startMs = performance.now();
setInterval(() => {
  for (; ticks < ((performance.now() - startMs) * SLOTS) / GAP_MS; ticks++) {
    const slot = slots[ticks % SLOTS];
    for (const [response, sent] of slot) {
      response.write(TOKENS[sent % TOKENS.length]);
      slot.set(response, sent + 1);
    }
  }
}, GAP_MS / SLOTS);

server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }, () =>
  console.log(`The provider is serving on 127.0.0.1:${server.address().port}`),
);
