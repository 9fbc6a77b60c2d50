import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { connect, type AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";

export interface Seen {
  method: string;
  url: string;
  headers: IncomingHttpHeaders;
  body: string;
}

/** A loopback server that keeps what it was sent. */
export async function site(
  answer: (request: Seen, response: ServerResponse) => unknown = (_, response) => response.end("ok"),
  tls?: { key: string; cert: string },
) {
  const seen: Seen[] = [];
  const server = (tls ? createSecureServer(tls) : createServer()).on("request", async (request, response) => {
    const { method, url, headers } = request;
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    seen.push({ method, url, headers, body: body.toString() });
    await answer(seen.at(-1)!, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const close = async () => {
    server.closeAllConnections();
    await new Promise((resolve) => server.close(resolve));
  };
  return {
    seen,
    port,
    host: `127.0.0.1:${port}`,
    url: `http://127.0.0.1:${port}`,
    close,
    [Symbol.asyncDispose]: close,
  };
}

export const PUBLIC_ADDRESS = "93.184.215.14";

/** A resolver and a dialler that take every connection to the test's own port, whatever address was asked for. */
export function network(port: number, names: Record<string, string[]> = {}) {
  const dialled: string[] = [];
  return {
    dialled,
    http: {
      resolve: (hostname: string) => names[hostname] ?? [PUBLIC_ADDRESS],
      dial: ({ addresses }: { addresses: readonly string[] }) => {
        dialled.push(...addresses);
        return connect(port, "127.0.0.1");
      },
    },
  };
}
