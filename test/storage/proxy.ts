import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import type { Defer } from "./fixtures.js";

/** Sees one whole protocol message, as Latin-1 text, and gives what to pass on in its place. */
type Rule = (frame: string) => string;

/** Stands between a client and a local NATS server, to lose, change or count what they send each other. */
export async function startProxy(defer: Defer, serverPort: number) {
  const sockets = new Set<Socket>();
  const listener = createServer((client) => {
    const server = connect(serverPort, "127.0.0.1");
    relay(client, server, (frame) => proxy.toServer(frame));
    relay(server, client, (frame) => proxy.toClient(frame));
    sockets.add(client).add(server);
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  const proxy = {
    url: `nats://127.0.0.1:${(listener.address() as AddressInfo).port}`,
    toServer: ((frame) => frame) as Rule,
    toClient: ((frame) => frame) as Rule,
    cut: () => sockets.forEach((socket) => socket.destroy()),
  };
  defer(() => {
    listener.close();
    proxy.cut();
  });
  return proxy;
}

/** Loses the first frame that matches, and keeps it in `lost`. */
export function loseOnce(pattern: RegExp, then?: () => void) {
  const rule = Object.assign(
    (frame: string) => {
      if (rule.lost || !pattern.test(frame)) return frame;
      rule.lost = frame;
      then?.();
      return "";
    },
    { lost: "" },
  );
  return rule;
}

export function recordInto(frames: string[]): Rule {
  return (frame) => (frames.push(frame), frame);
}

function relay(from: Socket, to: Socket, rule: Rule) {
  let pending = "";
  from.setNoDelay().setEncoding("latin1");
  from.on("error", () => {}).on("close", () => to.destroy());
  from.on("data", (chunk: string) => {
    pending += chunk;
    let passed = "";
    for (let end = pending.indexOf("\r\n"); end >= 0; end = pending.indexOf("\r\n")) {
      const payloadBytes = /^H?(?:PUB|MSG) .* (\d+)$/.exec(pending.slice(0, end))?.[1];
      const length = end + 2 + (payloadBytes === undefined ? 0 : Number(payloadBytes) + 2);
      if (pending.length < length) break;
      passed += rule(pending.slice(0, length));
      pending = pending.slice(length);
    }
    to.write(passed, "latin1");
  });
}
