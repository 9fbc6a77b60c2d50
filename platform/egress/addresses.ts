import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import { bareHost, hostPatternOf, namesHost, portOf } from "./hosts.js";

type Address = ipaddr.IPv4 | ipaddr.IPv6;

const GLOBAL_IPV6 = ipaddr.parseCIDR("2000::/3");
const NAT64 = ipaddr.parseCIDR("64:ff9b::/96");
/** Azure serves each machine its own configuration from this address, which lies in a public range. */
const AZURE_PLATFORM = "168.63.129.16";

const within = (address: Address, range: [Address, number]): boolean =>
  address.kind() === range[0].kind() && address.match(range);

function isPublic(address: Address): boolean {
  if (address.kind() === "ipv4") return address.range() === "unicast" && address.toString() !== AZURE_PLATFORM;
  // On a network with only IPv6, this is how every IPv4 host is reached.
  if (within(address, NAT64)) return isPublic(ipaddr.fromByteArray(address.toByteArray().slice(12)));
  return within(address, GLOBAL_IPV6) && address.range() === "unicast";
}

function allows(entry: string, url: URL, address: Address): boolean {
  const pattern = hostPatternOf(entry);
  if (!pattern) return within(address, ipaddr.parseCIDR(entry));
  if ((pattern.port ?? portOf(url)) !== portOf(url) || (pattern.protocol ?? url.protocol) !== url.protocol)
    return false;
  const host = bareHost(pattern.hostname);
  return isIP(host) ? ipaddr.process(host).toString() === address.toString() : namesHost(pattern, url);
}

/** Whether a tenant's `url` may be dialled at this address. */
export function mayDial(url: URL, text: string, allow: readonly string[]): boolean {
  if (!isIP(text) || !ipaddr.isValid(text)) return false;
  // The library would read the old `::1.2.3.4` form as a mapped address, which the kernel does not.
  const address = ipaddr.process(text.replace(/^::(?=\d+\.)/, "0::"));
  return isPublic(address) || allow.some((entry) => allows(entry, url, address));
}
