import { lookup } from "node:dns/promises";
import { isIP } from "node:net";
import { z } from "zod";
import { hostOf } from "../tls/loopback.js";

const ONE = String.raw`(\[[^\]\s]+\]|[^\s:/,]+):\d{1,5}`;

export const addressesSchema = z
  .string()
  .regex(new RegExp(`^${ONE}(\\s*,\\s*${ONE})*$`), "must be host:port, with no scheme, or several with commas between");

export const addressesIn = (list: string): string[] => [...new Set(list.split(",").map((address) => address.trim()))];

/** Whether it can only ever be one process. `localhost` has two addresses, and they are the same machine's. */
export const isFixed = (address: string): boolean => isIP(hostOf(address)) !== 0 || hostOf(address) === "localhost";

/** Every "ip:port" that a "host:port" stands for now: none if its name cannot be resolved. */
export async function resolveAll(address: string): Promise<string[]> {
  if (isFixed(address)) return [address];
  const port = address.slice(address.lastIndexOf(":") + 1);
  const found = await lookup(hostOf(address), { all: true }).catch(() => []);
  return found.map(({ address: ip, family }) => (family === 6 ? `[${ip}]:${port}` : `${ip}:${port}`));
}
