import { once } from "node:events";
import type { AddressInfo, Server } from "node:net";
import { ConfigError, PortInUse } from "../core/errors.js";

/** Gives "host:port". `setting` is how a user chooses another port. */
export async function listen(server: Server, host: string, port: number, setting: string): Promise<string> {
  try {
    await once(server.listen(port, host), "listening");
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    if (code === "EADDRINUSE")
      throw new PortInUse(`Port ${port} on ${host} is in use. Stop what holds it, or choose another with ${setting}.`);
    throw new ConfigError(`Cannot listen on port ${port} of ${host} (RUNNEL_HOST): ${message}`, {}, { cause });
  }
  const bound = server.address() as AddressInfo;
  return `${bound.family === "IPv6" ? `[${bound.address}]` : bound.address}:${bound.port}`;
}
