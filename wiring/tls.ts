import { z } from "zod";
import { check } from "../core/check.js";
import { ConfigError } from "../core/errors.js";
import type { ClientTls, ServerLinks } from "../platform/tls/client.js";
import { isLoopback } from "../platform/tls/loopback.js";
import type { Identity } from "../platform/tls/server.js";

export const TLS_SETTINGS = {
  RUNNEL_TLS_CERT_FILE: z.string().optional(),
  RUNNEL_TLS_KEY_FILE: z.string().optional(),
  RUNNEL_TLS_CA_FILE: z.string().optional(),
  RUNNEL_ACCEPT_CLEARTEXT: z.stringbool().default(false),
};

export type TlsSettings = z.output<z.ZodObject<typeof TLS_SETTINGS>>;

/** For the command line, which needs none of the other settings. */
export function tlsSettingsFrom(environment: Record<string, string | undefined>): TlsSettings {
  const given = Object.fromEntries(
    Object.keys(TLS_SETTINGS).map((name) => [name, environment[name]?.trim() || undefined]),
  );
  return check(z.object(TLS_SETTINGS), given, "The environment", ConfigError);
}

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

export const serverLinksIn = (settings: TlsSettings): ServerLinks => ({
  caFile: settings.RUNNEL_TLS_CA_FILE,
  acceptCleartext: settings.RUNNEL_ACCEPT_CLEARTEXT,
});
