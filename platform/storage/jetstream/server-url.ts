import { ConfigError } from "../../../core/errors.js";

export interface Servers {
  /** `host:port` alone, so these are safe to show. */
  hosts: string[];
  tls: boolean;
  credentials: { user?: string; pass?: string; token?: string };
}

/** Reads `nats://user:password@a:4222,nats://b:4222`. A user without a password is a token, as in NATS's own tools. */
export function parseServers(urls: string): Servers {
  try {
    const parsed = urls.split(",").map((text) => parseUrl(text.trim()));
    const login = parsed.find((url) => url.username !== "");
    const user = decodeURIComponent(login?.username ?? "");
    const pass = decodeURIComponent(login?.password ?? "");
    return {
      hosts: parsed.map((url) => `${url.hostname}:${url.port || 4222}`),
      tls: parsed.some((url) => url.protocol === "tls:"),
      credentials: pass ? { user, pass } : user ? { token: user } : {},
    };
  } catch {
    // The cause would quote the URL, password and all.
    throw new ConfigError(
      "The NATS URL must be nats://[user:password@]host[:port] or tls://..., with commas between servers. " +
        "Percent-encode any of , / ? # % in a password.",
    );
  }
}

function parseUrl(text: string): URL {
  const url = new URL(text.includes("://") ? text : `nats://${text}`);
  const rest = url.pathname.slice(1) + url.search + url.hash;
  if (!["nats:", "tls:"].includes(url.protocol) || url.hostname === "" || rest !== "") throw new TypeError();
  return url;
}
