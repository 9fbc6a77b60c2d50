import { checkServerIdentity, type PeerCertificate } from "node:tls";
import { authoritiesOf, needsTls, type ServerLinks } from "../../tls/client.js";
import { hostOf } from "../../tls/loopback.js";

export const NO_TLS =
  "does not offer TLS. Give it a certificate or, if something else encrypts the link, use a nats:// URL and set " +
  "RUNNEL_ACCEPT_CLEARTEXT=true.";

/** The NATS client's options for these "host:port" servers. It reads `caFile` again for each connection. */
export function tlsOptionsFor(
  servers: string[],
  asked: boolean,
  links: ServerLinks,
): { tls?: { caFile?: string }; ignoreClusterUpdates?: boolean } {
  const hosts = servers.map(hostOf);
  // A node on loopback may tell of others that are not.
  if (!asked && !hosts.some((host) => needsTls(host, links))) return { ignoreClusterUpdates: !links.acceptCleartext };
  authoritiesOf(links);
  const tls = {
    caFile: links.caFile,
    // The client checks a node that it reached by IP address against "localhost", and takes the names of further nodes
    // from a greeting that is sent before the handshake. So a certificate must be for a host that the operator named.
    checkServerIdentity(_: string, certificate: PeerCertificate): Error | undefined {
      const refusals = hosts.map((host) => checkServerIdentity(host, certificate));
      return refusals.includes(undefined) ? undefined : refusals[0];
    },
  };
  return { tls };
}
