import { once } from "node:events";
import { createServer, type AddressInfo, type Socket } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { Connection } from "../../platform/storage/jetstream/connection.js";
import { Monitor } from "../../platform/storage/jetstream/monitor.js";
import { ownServer, silent, until } from "./fixtures.js";

test("a node that never greets is passed over, and no socket to it is kept to close later", async () => {
  const server = await ownServer(onTestFinished);
  const sockets: Socket[] = [];
  const frozen = createServer((socket) => sockets.push(socket.resume()));
  await once(frozen.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void frozen.close());
  const url = `127.0.0.1:${(frozen.address() as AddressInfo).port},${server.url}`;
  const connection = await Connection.open(url, server.token, new Monitor([]), silent);
  onTestFinished(() => connection.close());

  await until(() => (sockets.length === 0 && connection.reconnect(), sockets.length > 0));
  await until(() => connection.connected);
  await expect.poll(() => sockets.every(({ destroyed }) => destroyed)).toBe(true);
});
