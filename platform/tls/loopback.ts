import { isIPv4 } from "node:net";

/** The host of "host:port", without the brackets of an IPv6 address. */
export const hostOf = (address: string): string => address.replace(/:\d+$/, "").replace(/^\[(.*)\]$/, "$1");

/** By its spelling alone: what another name resolves to can change between this check and the connection. */
export const isLoopback = (host: string): boolean =>
  isIPv4(host) ? host.startsWith("127.") : host === "::1" || host.toLowerCase() === "localhost";

/** Whether a connection to it never leaves the machine. That goes for the unspecified addresses too. */
export const staysLocal = (host: string): boolean => isLoopback(host) || host === "0.0.0.0" || host === "::";
