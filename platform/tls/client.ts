import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { z } from "zod";
import { messageOf } from "../../core/check.js";
import { ConfigError } from "../../core/errors.js";
import { staysLocal } from "./loopback.js";

/** The authorities that a server's certificate may come from, as PEM. With neither, those that Node trusts. */
export interface Trust {
  ca?: string | undefined;
  /** Read for each new connection, so it can be renewed. */
  caFile?: string | undefined;
}

/** Unset, it is TLS for every host but a loopback one. */
export type ClientTls = boolean | Trust;

export const clientTlsSchema = z
  .union(
    [z.boolean(), z.strictObject({ ca: z.string() }), z.strictObject({ caFile: z.string().min(1) })],
    "must be true, false, { ca } with PEM text, or { caFile }",
  )
  .optional();

/** Unset for a connection in the clear. */
export function trustFor(host: string, tls: ClientTls = !staysLocal(host)): Trust | undefined {
  return typeof tls === "object" ? tls : tls ? {} : undefined;
}

/** Node would take any text here, and then blame the server's certificate. */
export function authoritiesOf({ ca, caFile }: Trust): string | undefined {
  try {
    const pem = caFile === undefined ? ca : readFileSync(caFile, "utf8");
    if (pem !== undefined) new X509Certificate(pem);
    return pem;
  } catch (cause) {
    throw new ConfigError(`Cannot read a PEM certificate from ${caFile ?? "tls.ca"}: ${messageOf(cause)}`);
  }
}

/** How a deployment's NATS and PostgreSQL are reached. */
export interface ServerLinks {
  caFile?: string | undefined;
  /** Off loopback too, TLS is then used only where the server's URL asks for it. */
  acceptCleartext?: boolean | undefined;
}

export const needsTls = (host: string, { acceptCleartext }: ServerLinks): boolean =>
  !acceptCleartext && !staysLocal(host);
