import { revealHeaders } from "../../../platform/secrets/headers.js";
import { Keyring } from "../../../platform/secrets/secrets.js";
import type { Target } from "./server.js";

/** What a Scope has to show a server, as of now. */
export interface Credentials {
  keys: Keyring;
  /** A URL's headers, or a program's environment. */
  values: Record<string, string>;
  clientSecret?: string;
}

export async function credentialsOf({ server: { options }, scope, ports }: Target): Promise<Credentials> {
  const keys = new Keyring(ports.secrets, scope);
  if ("url" in options) {
    const { url, headers, oauth } = options;
    // The server gets the tokens that this secret buys, so the secret must be bound to the server too.
    const clientSecret = oauth?.clientSecret && (await keys.reveal(oauth.clientSecret.secret, url));
    return { keys, values: await revealHeaders(headers, (name) => keys.reveal(name, url)), clientSecret };
  }
  const values = Object.entries(options.env ?? {}).map(([name, given]): [string, string] => {
    if (typeof given === "string") return [name, given];
    const value = process.env[given.env] ?? "";
    keys.conceal(value);
    return [name, value];
  });
  return { keys, values: Object.fromEntries(values) };
}
