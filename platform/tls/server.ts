import { readFileSync } from "node:fs";
import type { Server } from "node:tls";
import { messageOf } from "../../core/check.js";
import { ConfigError } from "../../core/errors.js";
import type { Logger } from "../logger.js";

/** PEM files: a certificate with its chain, and its key. */
export interface Identity {
  certFile: string;
  keyFile: string;
}

/**
 * Gives a TLS or HTTPS server its certificate, and looks for a renewed one before each handshake. The two files are
 * not replaced at one instant, so a pair that does not load leaves the last good one in use.
 */
export function presenting<Secure extends Server>(server: Secure, identity: Identity, logger: Logger): Secure {
  const { certFile, keyFile } = identity;
  let [loaded, complaint] = ["", ""];
  function load(): void {
    try {
      const [cert, key] = [readFileSync(certFile, "utf8"), readFileSync(keyFile, "utf8")];
      if (loaded && cert + key === loaded) return;
      if (!cert || !key) throw new Error("one of them is empty");
      server.setSecureContext({ cert, key });
      if (loaded) logger.info({ certFile }, "Loaded a renewed certificate");
      [loaded, complaint] = [cert + key, ""];
    } catch (cause) {
      const message = `Cannot use ${certFile} and ${keyFile} as a PEM certificate and its key: ${messageOf(cause)}`;
      if (!loaded) throw new ConfigError(message);
      if (message !== complaint) logger.warn(`${(complaint = message)}. The earlier certificate stays in use.`);
    }
  }
  load();
  return server.prependListener("connection", load);
}
