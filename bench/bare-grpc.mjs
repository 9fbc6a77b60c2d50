// The least that a call to another process can cost: grpc-js with no codec. A request is the reply's length, as text.
import { fileURLToPath } from "node:url";
import * as grpc from "@grpc/grpc-js";

const same = (data) => data;

/** Gives a unary round trip, and one over a stream that stays open. */
export function bareClient(address) {
  const client = new grpc.Client(address, grpc.credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
  const stream = client.makeBidiStreamRequest("/bare/Stream", same, same).on("error", () => {});
  return {
    unary: (bytes) =>
      new Promise((resolve, reject) =>
        client.makeUnaryRequest("/bare/Unary", same, same, Buffer.from(String(bytes)), (error, reply) =>
          error ? reject(error) : resolve(reply),
        ),
      ),
    streamed: (bytes) => new Promise((resolve) => stream.once("data", resolve).write(Buffer.from(String(bytes)))),
    close: () => (stream.cancel(), client.close()),
  };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const replyTo = (request) => Buffer.alloc(Number(request), "x");
  const server = new grpc.Server();
  server.register("/bare/Unary", ({ request }, reply) => reply(null, replyTo(request)), same, same, "unary");
  server.register("/bare/Stream", (call) => call.on("data", (it) => call.write(replyTo(it))), same, same, "bidi");
  server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (error, port) => {
    if (error) throw error;
    console.log(`serving on 127.0.0.1:${port}`);
  });
}
