import { once } from "node:events";
import { isIP, type Socket } from "node:net";
import { connect } from "node:tls";
import * as grpc from "@grpc/grpc-js";
import { authoritiesOf, trustFor, type ClientTls, type Trust } from "../tls/client.js";
import { hostOf } from "../tls/loopback.js";

/** A peer that has frozen still accepts connections, and gRPC's pings begin only after the handshake. */
const HANDSHAKE_MS = 10_000;

/** gRPC's own credentials fix the authorities once, and send an IP address as a server's name, which Node refuses. */
class Verifying extends grpc.ChannelCredentials {
  constructor(
    private readonly host: string,
    private readonly trust: Trust,
  ) {
    super();
    authoritiesOf(trust);
  }

  _isSecure(): boolean {
    return true;
  }

  _equals(other: grpc.ChannelCredentials): boolean {
    return other === this;
  }

  _createSecureConnector(): grpc.experimental.SecureConnector {
    return {
      connect: async (socket) => ({ socket: await this.#handshake(socket), secure: true }),
      waitForReady: () => Promise.resolve(),
      getCallCredentials: () => grpc.CallCredentials.createEmpty(),
      destroy: () => undefined,
    };
  }

  async #handshake(socket: Socket): Promise<Socket> {
    const { host, trust } = this;
    try {
      const secure = connect({
        socket,
        host,
        servername: isIP(host) ? undefined : host,
        ca: authoritiesOf(trust),
        rejectUnauthorized: true,
        ALPNProtocols: ["h2"],
      }).on("error", () => undefined);
      await once(secure, "secureConnect", { signal: AbortSignal.timeout(HANDSHAKE_MS) });
      return secure;
    } catch (cause) {
      socket.destroy();
      const { code = "", message } = cause as NodeJS.ErrnoException;
      const reason = /WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/.test(code)
        ? "it does not speak TLS. Give it a certificate, or allow cleartext with `tls: false` or RUNNEL_ACCEPT_CLEARTEXT"
        : message;
      throw new Error(`The TLS handshake failed: ${reason}`, { cause });
    }
  }
}

/** For a channel to one "host:port". */
export function credentialsFor(address: string, tls: ClientTls | undefined): grpc.ChannelCredentials {
  const host = hostOf(address);
  const trust = trustFor(host, tls);
  return trust ? new Verifying(host, trust) : grpc.credentials.createInsecure();
}
