/** A host as an operator writes it: `api.example.com`, `*.example.com`, `[::1]:8080` or `http://localhost:8080`. */
export interface HostPattern {
  protocol: string | undefined;
  /** As a URL spells it. It begins with a dot if it stands for every name below. */
  hostname: string;
  port: number | undefined;
}

const PATTERN = /^(?:(https?:)\/\/)?(\*\.)?(\[[\da-f:.]+\]|[^\s/\\:@?#*[\]]+)(?::(\d{1,5}))?\/?$/i;

export function hostPatternOf(text: string): HostPattern | undefined {
  const [, protocol, below, host, port] = PATTERN.exec(text) ?? [];
  if (!host || !URL.canParse(`http://${host}:${port ?? 80}`)) return undefined;
  return {
    protocol: protocol?.toLowerCase(),
    hostname: (below ? "." : "") + new URL(`http://${host}`).hostname,
    port: port ? Number(port) : undefined,
  };
}

export const namesHost = ({ hostname }: HostPattern, url: URL): boolean =>
  hostname.startsWith(".") ? url.hostname.endsWith(hostname) : url.hostname === hostname;

export const defaultPort = (url: URL): number => (url.protocol === "https:" ? 443 : 80);
export const portOf = (url: URL): number => Number(url.port || defaultPort(url));

/** Without the brackets of an IPv6 address. */
export const bareHost = (hostname: string): string => hostname.replace(/^\[|\]$/g, "");
