import { z } from "zod";
import { ConfigError } from "../core/errors.js";
import type { ClientTls } from "../platform/tls/client.js";
import { isLoopback } from "../platform/tls/loopback.js";
import type { Identity } from "../platform/tls/server.js";

export const TLS_SETTINGS = {
  RUNNEL_TLS_CERT_FILE: z.string().optional(),
  RUNNEL_TLS_KEY_FILE: z.string().optional(),
  RUNNEL_TLS_CA_FILE: z.string().optional(),
  RUNNEL_ACCEPT_CLEARTEXT: z.stringbool().default(false),
};

export type TlsSettings = z.output<z.ZodObject<typeof TLS_SETTINGS>>;

/** What a listener on RUNNEL_HOST presents. Unset for one in the clear, which is refused unless it is meant. */
export function identityIn(settings: TlsSettings & { RUNNEL_HOST: string }): Identity | undefined {
  const { RUNNEL_TLS_CERT_FILE: certFile, RUNNEL_TLS_KEY_FILE: keyFile, RUNNEL_HOST: host } = settings;
  if (certFile && keyFile) return { certFile, keyFile };
  if (certFile ?? keyFile) throw new ConfigError("Set both RUNNEL_TLS_CERT_FILE and RUNNEL_TLS_KEY_FILE, or neither.");
  if (isLoopback(host) || settings.RUNNEL_ACCEPT_CLEARTEXT) return undefined;
  throw new ConfigError(
    `RUNNEL_HOST is ${host}, so keys would cross the network in the clear. Set RUNNEL_TLS_CERT_FILE and ` +
      "RUNNEL_TLS_KEY_FILE, or RUNNEL_ACCEPT_CLEARTEXT=true if something else encrypts the link.",
  );
}

/** For calls to a gateway or another service. */
export function clientTlsIn(settings: TlsSettings): ClientTls | undefined {
  if (settings.RUNNEL_TLS_CA_FILE) return { caFile: settings.RUNNEL_TLS_CA_FILE };
  return settings.RUNNEL_ACCEPT_CLEARTEXT ? false : undefined;
}
